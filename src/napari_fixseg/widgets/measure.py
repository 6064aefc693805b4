"""The Measure widget."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QCheckBox, QSizePolicy, QSplitter, QVBoxLayout, QWidget

from ..io.tables import save_table
from ..layers.measuring import MeasureJob, correct_guess, images_beside
from ..measuring.columns import unit_of
from .axes import AxesChoice
from .dialogs import ask_to_write
from .panel import Chooser, Panel
from .parts import Choice, Note, button, folded, side_by_side
from .plot import Plot
from .table import Table, heading, informative

LEAST_HEIGHT = 110  # of the table, and of the plot


class ExportJob(MeasureJob):
    """Measures afresh, since a script changes labels without a word."""

    def __init__(self, path: Path, *layers: Any) -> None:
        super().__init__(*layers)
        self.path = path

    def run(self, progress: Any = None) -> None:
        super().run(lambda done, total: progress(done, 2 * total))
        save_table(self.path, self.table, progress=lambda done, total: progress(total + done, 2 * total))


class _Results(QSplitter):
    """Takes the height that is left, and asks for little."""

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()


class MeasureWidget(Panel):
    def __init__(self, napari_viewer: napari.Viewer, chooser: Chooser | None = None) -> None:
        super().__init__(napari_viewer, chooser)
        self.job: MeasureJob | None = None  # whose table is shown
        self._chosen: Any = None
        self.axes, self.table, self.plot = AxesChoice(self), Table(), Plot(self.session.viewer)
        self.others = QCheckBox("Intensities of the other images too")
        self.others.setToolTip("Of every Image layer that lies on this one, such as its other channels.")
        self.others.setChecked(True)
        self.column, self.thinned = Choice("The column to plot over time."), Note()
        self.outdated = Note("The layers have changed since this table was made. Press Measure.")
        self.outdated.setStyleSheet("color: #d97706")
        self.measure_button = button("Measure", "Measure every object on every frame.", self._measure)
        self.export_button = button("Export CSV…", "Measure the labels as they are now, and save that.", self._ask)

        self._chart, results = QWidget(), _Results(Qt.Orientation.Vertical)
        layout = QVBoxLayout(self._chart)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (self.column, self.plot, self.thinned):
            layout.addWidget(part)
        for pane, view in ((self.table, self.table), (self._chart, self.plot)):
            results.addWidget(pane)
            view.setMinimumHeight(LEAST_HEIGHT)
        results.setSizes([1000, 1200])
        results.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.others.toggled.connect(self.refresh)
        self.column.changed.connect(self._draw)
        self.table.chosen.connect(self._visit)
        buttons = side_by_side(self.measure_button, self.export_button)
        self.fill(buttons, self.runner, self.outdated, results, folded(self.others, self.axes))

    def refresh(self) -> None:
        """A table belongs to the layers that are chosen, so it goes with them."""
        before, self._chosen = self._chosen, (self.image.value, self.labels.value)
        if before != self._chosen or (self.job and self.job.stale):
            self._show(None)
            self.runner.say("Press Measure." if all(self._chosen) else "Outline some objects first, or choose labels.")
        self.outdated.setVisible(self.job is not None and self._has_changed(self.job))
        for control in (self.measure_button, self.export_button):
            control.setEnabled(self.ready)

    def _has_changed(self, job: MeasureJob) -> bool:
        return job.view.document.history.revision != job.revision or (bool(job.others) and not self.others.isChecked())

    def _measure(self) -> None:
        self.runner.start(partial(self._plan, MeasureJob), self._finish)

    def _ask(self) -> None:
        kinds = {"CSV (*.csv)": ".csv"}
        if path := ask_to_write(self, "Export the measurements", self.view, kinds, " measurements.csv")[0]:
            self.export(path)

    def export(self, path: Path) -> None:
        self.runner.start(partial(self._plan, partial(ExportJob, path)), self._finish)

    def _plan(self, kind: Any) -> MeasureJob:
        image, labels = self.image.value, self.labels.value
        correct_guess(image, labels)
        job: MeasureJob = kind(image, labels, images_beside(image, labels) if self.others.isChecked() else [])
        labels.events.colormap.connect(self.plot.redraw)
        return job

    def _finish(self, job: MeasureJob) -> str:
        self._show(job)
        saved = f"Saved {job.path.name}. " if isinstance(job, ExportJob) else ""
        late = "It lacks the changes made during the run. " if saved and self._has_changed(job) else ""
        return saved + late + _summary(job)

    def _show(self, job: MeasureJob | None) -> None:
        self.job = job
        self.table.show_table(job.table if job else None)
        moving = job is not None and job.table["frame"].nunique() > 1
        self._chart.setVisible(moving)
        if job and moving:
            names = [name for name in informative(job.table) if name not in ("frame", "label", "time", "parent")]
            self.column.offer([(heading(job.table, name), name) for name in names], self.column.value)
            self._draw()
        else:
            self.plot.forget()

    def _draw(self) -> None:
        assert self.job is not None
        self.plot.show_column(self.job.table, self.column.value, self.job.labels)
        objects = self.job.table["label"].nunique()
        self.thinned.setText(f"Showing {self.plot.drawn:,} of {objects:,} objects, and that of the row you click.")
        self.thinned.setVisible(self.plot.drawn < objects)

    def _visit(self, row: int) -> None:
        if self.job and not self.job.stale:
            self.job.visit(row)
            self.plot.mark(row)


def _summary(job: MeasureJob) -> str:
    """What was measured, how, and in which units."""
    table, names = job.table, job.image.axis_labels
    if table.empty:
        return "There are no objects."
    text = f"Objects: {table['label'].nunique():,}. "
    if job.time_axis is not None:
        text += f"Frames: {table['frame'].nunique():,}. "
    if len(job.space) == 3:
        text += f"Volumes in {unit_of(table, 'volume')}, with axis {job.space[0]} as z."
    else:
        text += f"Areas in {unit_of(table, 'area')}."
    for axis, index in job.fixed.items():
        if job.layout.data.shape[axis] > 1:
            text += f" Only position {index} of axis '{names[axis]}'."
    if job.calibration.unit is None:
        text += " For real units, enter the pixel size under More."
    return text
