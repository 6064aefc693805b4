"""Find all, its slider, and marking what is complete: the part of the Segment widget that comes after the clicks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from ..document.finding import FindJob, count_finds, mark_complete, set_threshold
from ..document.segmentation import Segmentation
from .parts import button, check_box, form, side_by_side
from .runner import Steps

if TYPE_CHECKING:
    from .panel import Panel


class FindControls(QWidget):
    completed = Signal()  # the whole image has been marked, so teaching comes next

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, self.runner, attempt = panel, panel.runner, panel.runner.attempt
        tip = "Find every object that is like yours. Your corrections count the next time."
        self.find_button = button("Find all", tip, lambda: attempt(lambda: panel.with_labels(self._start)))
        self.all_frames = check_box("All frames", "Go through the whole stack, one frame after another.")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, 100)
        self.slider.setInvertedAppearance(True)
        self.slider.setInvertedControls(True)
        self.slider.setToolTip("To the right, fewer objects are missed, and more finds are wrong.")
        self.slider.valueChanged.connect(self._on_slider)
        tip = "Every object {} is outlined as it should be. Its finds become yours, and Teach learns the background."
        self.complete_button = button("Image complete", tip.format("here"), partial(attempt, self._complete))
        self.region_button = button("View complete", tip.format("in view"), partial(attempt, self._complete_view))
        self.after = QWidget()
        marks = side_by_side(self.complete_button, self.region_button)
        form(self.after, side_by_side(QLabel("Fewer"), self.slider, QLabel("More")), marks)
        form(self, first := side_by_side(self.find_button, self.all_frames), self.after)
        first.setStretch(0, 1)
        panel.chooser.changed.connect(self._refresh)

    def _refresh(self) -> None:
        view = self.panel.session.current
        self.find_button.setEnabled(view is not None and not self.runner.busy)
        self.all_frames.setVisible(view is not None and view.document.layout.frame_axis is not None)
        self.after.setEnabled(view is not None and self.panel.labels.value is not None)
        if view:
            self.all_frames.setText("All planes" if view.document.layout.along_z else "All frames")
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(100 * view.document.threshold))

    def _start(self, labels: Segmentation | None) -> None:
        view = self.panel.view
        layout, planes = view.document.layout, [view.shown]
        if self.all_frames.isChecked() and layout.frame_axis is not None:
            planes = [layout.at_frame(planes[0], frame) for frame in range(layout.counts[layout.along])]
        self.runner.start(lambda: FindJob(view.document, labels or view.unused_labels(), planes), self._finish)

    def _finish(self, job: FindJob) -> Steps:
        yield from job.steps()
        found = sum(count_finds(job.labels, index)[0] for index in job.found)
        stopped = "Cancelled; the finished frames are kept. " if len(job.found) < len(job.planes) else ""
        like = f"like your {job.examples}" if job.examples else "of the kind that the model knows or sees most"
        frames = f" on {len(job.found)} frames" * (len(job.planes) > 1)
        then = "Correct them, then press Image complete." if found else "Click on a few first."
        return f"{stopped}Found {found:,} {like}{frames}. {then}"

    def _on_slider(self, value: int) -> None:
        if view := self.panel.session.current:
            set_threshold(view.document, value / 100)
            shown, hidden = count_finds(view.document.labels, view.shown) if view.document.labels else (0, 0)
            self.runner.say(f"Finds shown here: {shown:,}. Less sure, and hidden: {hidden:,}.")

    def _complete(self, box: tuple[slice, slice] | None = None) -> None:
        view, layer = self.panel.view, self.panel.labels.value
        if (labels := view.writable(layer)) is None:
            raise ValueError(f"'{layer.name}' cannot be edited where it is. Click on an object, and it is copied.")
        count = mark_complete(view.document, labels, view.shown, box)
        self.runner.say(f"Marked complete, with {count:,} accepted. Teach can now learn to find these.")
        if box is None and view.document.layout.frame_axis is None:
            self.completed.emit()

    def _complete_view(self) -> None:
        view = self.panel.view
        view.check_orientation()
        image, layout = view.image, view.document.layout
        (first, last) = np.multiply(image.corner_pixels + [[0], [1]], image.downsample_factors[image.data_level])
        rows, cols = (slice(int(first[axis]), int(last[axis])) for axis in (layout.row_axis, layout.col_axis))
        self._complete((rows, cols))
