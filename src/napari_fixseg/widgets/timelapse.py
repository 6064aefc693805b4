"""The Time-lapse widget."""

from __future__ import annotations

from functools import partial
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QHBoxLayout, QSpinBox, QWidget
from superqt import QCollapsible

from ..features.masks import pieces_of
from ..layers.axes import Geometry, full_data
from ..layers.stacks import Frames, PropagateJob, RefineJob, StackJob, tracks
from ..layers.state import remembered, unwrapped
from ..layers.teaching import Models
from .parts import AxesChoice, Choice, DeviceNote, LayerChoice, button, form, is_labels, is_picture
from .runner import Runner, warm_up


class TimelapseWidget(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = viewer = unwrapped(napari_viewer)
        self._job: StackJob | None = None
        self._visited = (-1, 0)  # frame and label
        self.image = LayerChoice(viewer, is_picture, "The movie or z-stack.")
        self.labels = LayerChoice(viewer, is_labels, "Your outlines. Those that you made or edited never change.")
        self.axes, self.runner, self.device = AxesChoice(self.image), Runner(viewer, "timelapse"), DeviceNote()
        self.first, self.last = (
            QSpinBox(toolTip="The first frame to fill."),
            QSpinBox(toolTip="The last frame to fill."),
        )
        self.which = Choice("The selected object is the Labels layer's current label.")
        self.which.offer([("All objects", False), ("The selected object", True)], False)
        self.propagate_button = button(
            "Propagate", "Carry your outlines through the frames, both ways.", partial(self._start, PropagateJob)
        )
        self.refine_button = button(
            "Refine", "Improve the masks on every frame, into a new layer.", partial(self._start, RefineJob)
        )
        self.doubt_button = button(
            "Next doubtful", "Go to the next object that is lost or uncertain.", self._next_doubtful
        )

        layout, span, go, more = form(self), QHBoxLayout(), QHBoxLayout(), QCollapsible("More")
        layout.setContentsMargins(6, 6, 6, 6)
        for row, widgets in ((span, (self.first, self.last)), (go, (self.propagate_button, self.refine_button))):
            for widget in widgets:
                row.addWidget(widget)
        more.addWidget(self.axes)
        layout.addRow("Image", self.image)
        layout.addRow(self.axes.summary)
        for name, control in (("Labels", self.labels), ("Frames", span), ("Objects", self.which)):
            layout.addRow(name, control)
        for control in (go, self.doubt_button, self.runner, self.device, more):
            layout.addRow(control)

        for signal in (self.image.changed, self.axes.changed):
            signal.connect(self._on_image)
        for signal in (self.labels.changed, self.runner.busy_changed):
            signal.connect(self._enable)
        self.runner.progressed.connect(self._on_progress)
        self._on_image()
        warm_up()

    def _on_image(self) -> None:
        image = self.image.value
        stack = image and self.runner.attempt(lambda: (geometry := Geometry(image)).stack(geometry.shown(self.viewer)))
        self._frames = len(stack) if stack else 0
        for box, value in ((self.first, 0), (self.last, self._frames - 1)):
            box.setRange(0, max(0, self._frames - 1))
            box.setValue(value)
        if stack or not image:
            self.runner.say(
                "Outline objects on any frame, then press Propagate." if stack else "Open a movie to begin."
            )
        self._enable()

    def _enable(self) -> None:
        for control in (self.propagate_button, self.refine_button, self.doubt_button):
            control.setEnabled(self._frames > 0 and self.labels.value is not None and not self.runner.busy)

    def _start(self, kind: type[StackJob]) -> None:
        self._job = self.runner.start(partial(self._plan, kind), self._finish, StackJob.hide) or self._job

    def _plan(self, kind: type[StackJob]) -> StackJob:
        labels, first, last = self.labels.value, self.first.value(), self.last.value()
        if first > last:
            raise ValueError(f"The first frame, {first}, comes after the last, {last}.")
        ids = [labels.selected_label] if self.which.value and labels else None
        model = remembered(self.viewer, Models).current
        return kind(self.image.value, labels, frames=range(first, last + 1), ids=ids, model=model)

    def _on_progress(self) -> None:
        """Show the frames that are done, in a layer of their own: the user's stays free to paint in."""
        if self._job and self.runner.busy and not self._job.stale:
            self._job.show()
            self._job.result.refresh(extent=False)

    def _finish(self, job: Any) -> str:
        layer, self._job, self._visited = job.finish(), None, (-1, 0)
        stopped = "Cancelled; the finished frames are kept. " if self.runner.cancelled else ""
        if isinstance(job, RefineJob):
            return f"{stopped}Refined into '{layer.name}'."
        table, divisions = job.tracks.table, len(set(job.tracks.parents.values()))
        return f"{stopped}Objects: {table.label.nunique()}. Divisions: {divisions}. Doubtful places: {len(job.tracks.doubtful())}."

    def _next_doubtful(self) -> None:
        image, labels = self.image.value, self.labels.value
        known = self.runner.attempt(lambda: tracks(image, labels))
        if known is None:
            return
        places = list(known.doubtful().itertuples())
        if not places:
            self.runner.say("Nothing is doubtful.")
            return
        number = next((i for i, row in enumerate(places) if (row.frame, row.label) > self._visited), 0)
        row = places[number]
        self._visited, labels.selected_label = (row.frame, row.label), row.label
        seen = known.table[(known.table.label == row.label) & ~known.table.lost].frame.to_numpy()
        self._go_to(row.frame, int(seen[np.abs(seen - row.frame).argmin()]), row.label)
        state = "is lost" if row.lost else f"has confidence {row.confidence:.2f}"
        self.runner.say(f"{number + 1} of {len(places)}: object {row.label} {state} on frame {row.frame}.")

    def _go_to(self, frame: int, seen_on: int, label: int) -> None:
        geometry, labels, dims = Geometry(self.image.value), self.labels.value, self.viewer.dims
        stack = geometry.stack(geometry.shown(self.viewer), full_data(labels))
        centre = pieces_of(Frames(stack)[seen_on])[label].centre
        world = labels.data_to_world(stack[frame].index(*centre))
        world = (*dims.point[: dims.ndim - len(world)], *world)
        axis = dims.ndim - labels.ndim + stack.axis
        dims.set_point(axis, world[axis])
        self.viewer.camera.center = [world[axis] for axis in dims.displayed]
