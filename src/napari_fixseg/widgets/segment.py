"""The Segment widget."""

from __future__ import annotations

from dataclasses import fields
from functools import partial
from typing import Any

import napari
from magicgui.widgets import FloatSpinBox, SpinBox
from napari.layers import Image, Points
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QButtonGroup, QCheckBox, QHBoxLayout, QRadioButton, QVBoxLayout, QWidget
from superqt import QCollapsible

from ..features.edges import FILTERS
from ..fixation.objects import Cutter
from ..layers.axes import Geometry, Position
from ..layers.edges import edges_for
from ..layers.points import Kind, fixations_for, ids_of, locate, pen_of
from ..layers.segmenting import SegmentJob
from ..layers.state import companion, remembered, unwrapped
from ..layers.teaching import Models
from ..settings import CutSettings
from .parts import AxesChoice, LayerChoice, button, form, is_labels, is_picture
from .runner import Runner, warm_up

KEYS = {
    Kind.NEW: ("N", "Each point starts an object of its own."),
    Kind.SAME: ("T", "Points add to the object of the selected point, or else of the last one."),
    Kind.BACKGROUND: ("B", "Points mark what is not part of the object."),
}


class SegmentWidget(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = viewer = unwrapped(napari_viewer)
        self.points: Points | None = None
        self._closed = self._waiting = False
        self._before_edit: set[tuple[Position, int]] = set()
        self._deleted: set[tuple[Position, int]] = set()

        self.image = LayerChoice(viewer, is_picture, "The image to outline objects in.")
        self.labels = LayerChoice(
            viewer, is_labels, "Where the objects go. Labels already there are kept.", [("New layer", None)]
        )
        self.edges = LayerChoice(
            viewer,
            lambda layer: is_picture(layer) or is_labels(layer),
            "The edge map to cut on: the network's, a filter's, an Image layer, or walls painted in a Labels layer.",
            [("Learned", None), *((f"Filter: {name}", name) for name in FILTERS)],
        )
        self.axes, self.runner = AxesChoice(self.image), Runner(viewer, "segment")
        self.kinds = {kind: QRadioButton(f"{kind.value} ({key})") for kind, (key, _) in KEYS.items()}
        self.live = QCheckBox("Live")
        self.live.setToolTip("Update an object as soon as one of its points is added, moved or deleted.")
        self.segment_button = button("Segment", "Outline the object at each point (Enter).", self.segment)
        self.settings = {setting.name: _spin_box(setting) for setting in fields(CutSettings)}
        self._lay_out()

        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._update_live)
        self.image.changed.connect(self._on_image)
        self.axes.changed.connect(self._register)
        self.runner.busy_changed.connect(self._on_busy)
        self._on_image()
        warm_up()

    def _lay_out(self) -> None:
        layout, kinds, go, group = form(self), QVBoxLayout(), QHBoxLayout(), QButtonGroup(self)
        layout.setContentsMargins(6, 6, 6, 6)
        for kind, radio in self.kinds.items():
            radio.setToolTip(KEYS[kind][1])
            radio.setChecked(kind is Kind.NEW)
            radio.clicked.connect(lambda _, kind=kind: self._choose(kind))
            group.addButton(radio)
            kinds.addWidget(radio)
        go.addWidget(self.segment_button, 1)
        go.addWidget(self.live)
        more, content = QCollapsible("More"), QWidget()
        rows = form(content)
        rows.addRow(self.axes)
        rows.addRow("Edges", self.edges)
        for box in self.settings.values():
            rows.addRow(box.label, box.native)
        more.addWidget(content)
        layout.addRow("Image", self.image)
        layout.addRow(self.axes.summary)
        layout.addRow("Labels", self.labels)
        layout.addRow("Next point", kinds)
        for row in (go, self.runner, more):
            layout.addRow(row)

    def changeEvent(self, event: Any) -> None:
        # Closing a dock sends no closeEvent, but it does take the widget out of the dock.
        if event.type() == QEvent.Type.ParentChange:
            self._closed = self.parent() is None
        super().changeEvent(event)

    def _on_image(self) -> None:
        image = self.image.value
        self._deleted.clear()
        self.segment_button.setEnabled(image is not None)
        self.runner.say("Click on objects, then press Segment." if image else "Open an image to begin.")
        if image is not None:
            self.labels.value = companion(self.viewer, image, "labels")
            self._register()

    def _register(self) -> None:
        """See that the image has its `edges` and `fixations` layers, and listen to the points."""
        image: Image | None = self.image.value
        geometry = None if self._closed or image is None else self.runner.attempt(lambda: Geometry(image))
        if geometry is None:
            return
        edges_for(self.viewer, geometry)
        points = fixations_for(self.viewer, geometry)
        if points is self.points:
            return
        if self.points is not None:
            self.points.events.data.disconnect(self._on_points)
        self.points = points
        points.events.data.connect(self._on_points, position="last")
        for kind, (key, _) in KEYS.items():
            points.bind_key(key, partial(self._on_key, self.kinds[kind]), overwrite=True)
        points.bind_key("Enter", partial(self._on_key, self.segment_button), overwrite=True)
        self.kinds[pen_of(points).kind].setChecked(True)
        self.viewer.layers.selection.active = points

    def _on_key(self, control: Any, _layer: Points) -> None:
        if not self._closed:
            control.click()

    def _choose(self, kind: Kind) -> None:
        self._register()
        if self.points is not None and self.points in self.viewer.layers:
            pen_of(self.points).kind = kind
            self.kinds[kind].setChecked(True)
            chosen = set(self.points.selected_data)
            self.viewer.layers.selection.active, self.points.mode = self.points, "add"
            self.points.selected_data = chosen  # a change of mode clears it, and it says which is "this object"

    def _objects(self) -> set[tuple[Position, int]]:
        try:
            positions, _ = locate(self.points, Geometry(self.image.value), self.viewer)
            return set(zip(positions, ids_of(self.points).tolist(), strict=True))
        except ValueError:  # the run that follows reports it
            return set()

    def _on_points(self, event: Any) -> None:
        if self._closed or not self.live.isChecked():
            return
        action = str(event.action)
        if action == "removing":
            self._before_edit = self._objects()
        elif action.endswith("ed"):
            self._deleted |= self._before_edit
            self._before_edit, self._waiting = set(), True
            self._soon.start()

    def _update_live(self) -> None:
        if self._waiting and not self.runner.busy:
            self._waiting = False
            self.segment(live=True)

    def _on_busy(self, busy: bool) -> None:
        self.segment_button.setEnabled(not busy and self.image.value is not None)
        if not busy:
            self._soon.start()

    def segment(self, live: bool = False) -> None:
        self._register()
        self.runner.start(partial(self._plan, live), self._finish)

    def _plan(self, live: bool) -> SegmentJob:
        image, points = self.image.value, self.points
        Geometry(image).check_view(self.viewer)
        assert points is not None
        if not live and not ids_of(points).any():
            raise ValueError(f"There is no point yet: click on an object with the layer '{points.name}' selected.")
        settings = CutSettings(**{name: box.value for name, box in self.settings.items()})
        cutter = Cutter(settings, self.edges.value, remembered(self.viewer, Models).current)
        deleted = self._deleted - self._objects() if self._deleted else set()
        job = SegmentJob(image, points, self.labels.value, cutter, live=live, deleted=deleted)
        self._deleted.clear()
        return job

    def _finish(self, job: SegmentJob) -> str:
        labels = job.finish()
        if job.geometry.image is self.image.value:
            self.labels.value = labels
        if job.count:
            return f"Outlined {job.count} object{'s' * (job.count > 1)}."
        return "Removed." if job.deleted else "Nothing has changed since the last cut."


def _spin_box(setting: Any) -> Any:
    (low, high), default = setting.metadata["range"], setting.default
    kind, step = (SpinBox, 1) if isinstance(default, int) else (FloatSpinBox, default / 10)
    return kind(
        value=default, min=low, max=high, step=step, label=setting.metadata["label"], tooltip=setting.metadata["help"]
    )
