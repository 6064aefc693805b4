"""The Time-lapse widget."""

from __future__ import annotations

from functools import partial
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QLabel

from ..document.segmentation import Segmentation
from ..document.stacks import PropagateJob, RefineJob, StackJob, tracks
from ..layers.navigation import visit
from ..layers.view import View
from ..timelapse.tracks import Tracks, as_rows
from .axes import AxesChoice
from .loading import DeviceNote, load_networks
from .panel import Chooser, Panel
from .parts import Choice, button, counter, folded, side_by_side
from .runner import Steps


class TimelapseWidget(Panel):
    load = load_networks

    def __init__(self, napari_viewer: napari.Viewer, chooser: Chooser | None = None) -> None:
        super().__init__(napari_viewer, chooser)
        self._running: tuple[View, StackJob] | None = None
        self._drawn: Any = None  # the plane in the preview, and how often it had been computed
        self._visited = (-1, 0)  # frame and label
        self._stack: Any = ...
        self.first, self.last = counter("The first frame to fill."), counter("The last frame to fill.")
        self.which = Choice("The selected object is the Labels layer's current label.")
        self.which.offer([("All objects", False), ("The selected object", True)], False)
        attempt, tip = self.runner.attempt, "Carry your outlines through the frames, both ways."
        self.propagate_button = button("Propagate", tip, partial(attempt, self._propagate))
        tip = "Improve the masks on every frame, into a new layer."
        self.refine_button = button("Refine", tip, partial(attempt, self._refine))
        tip = "Go to the next object that is lost or uncertain."
        self.doubt_button = button("Next doubtful", tip, partial(attempt, self._next_doubtful))
        self._range_name, self.axes = QLabel(), AxesChoice(self)
        self.runner.progressed.connect(self._preview)
        self.fill(
            (self._range_name, side_by_side(self.first, self.last)),
            ("Objects", self.which),
            side_by_side(self.propagate_button, self.refine_button, self.doubt_button),
            self.runner,
            *([DeviceNote(), folded(self.axes)] if self.alone else []),
        )

    def refresh(self) -> None:
        view = self.session.current
        layout = view.document.layout if view else None
        count = layout.counts[layout.along] if layout and layout.frame_axis is not None else 0
        self._range_name.setText("Planes" if layout and layout.along_z else "Frames")
        if self._stack != (view, count):
            self._stack = view, count
            for box, value in ((self.first, 0), (self.last, count - 1)):
                box.setRange(0, max(0, count - 1))
                box.setValue(value)
            self.runner.say(
                "Outline objects on any frame, then press Propagate." if count else "Open a movie or a z-stack."
            )
        for control in (self.propagate_button, self.refine_button, self.doubt_button):
            control.setEnabled(count > 0 and self.ready)

    def _propagate(self) -> None:
        self.with_labels(partial(self._start, PropagateJob))

    def _refine(self) -> None:
        self._start(RefineJob, self.view.readable(self.labels.value))

    def _start(self, kind: type[StackJob], labels: Segmentation | None) -> None:
        view, layer, first, last = self.view, self.labels.value, self.first.value(), self.last.value()
        assert labels is not None
        if first > last:
            raise ValueError(f"The first frame, {first}, comes after the last, {last}.")
        if self.which.value and not isinstance(layer, Labels):
            raise ValueError(f"'{layer.name}' is an Image layer, and has no selected object: choose All objects.")
        options = {"frames": range(first, last + 1), "ids": [layer.selected_label] if self.which.value else None}
        if job := self.runner.start(
            lambda: kind(view.document, labels, [view.shown], **options), self._finish, self._tidy
        ):
            self._running = view, job

    def _preview(self) -> None:
        """Show the frames that are done, in a layer of their own: the user's stays free to paint in."""
        if self._running and (view := self._running[0]).active and not (job := self._running[1]).stale:
            drawn = view.shown, job.is_computed(view.shown)
            if drawn[1] and drawn != self._drawn:
                self._drawn = drawn
                view.extras.show_preview(job.data)

    def _tidy(self, _job: StackJob) -> None:
        if self._running:
            self._running[0].extras.drop("preview")
        self._running, self._drawn, self._visited = None, None, (-1, 0)

    def _finish(self, job: Any) -> Steps:
        stopped = "Cancelled; the finished frames are kept. " if self.runner.cancelled else ""
        yield from job.steps()
        if isinstance(job, RefineJob):
            return f"{stopped}Refined into '{job.result.name}'. Choose it as Labels to go on with it."
        result = Tracks(None, job.table)
        doubts, divisions = len(result.doubtful()), len(set(result.parents.values()))
        then = f"Doubtful places: {doubts}. Press Next doubtful." if doubts else "Look through the frames to check."
        return f"{stopped}Objects: {job.table.label.nunique()}. Divisions: {divisions}. {then}"

    def _next_doubtful(self) -> None:
        view, layer = self.view, self.labels.value
        frozen, stack = view.readable(layer).snapshot(), view.document.layout.at_frame(view.shown, 0)
        self.runner.call(partial(tracks, frozen, stack), partial(self._show_doubt, view, layer, frozen, stack))

    def _show_doubt(self, view: View, layer: Any, labels: Segmentation, stack: tuple[int, ...], found: Tracks) -> str:
        """The first after the one that was visited last, or else the very first."""
        if not (places := as_rows(found.doubtful())) or not view.active:
            return "Nothing is doubtful."
        number = next((i for i, row in enumerate(places) if (row.frame, row.label) > self._visited), 0)
        row, layout = places[number], labels.layout
        seen = found.table.frame[(found.table.label == row.label) & ~found.table.lost]
        mask = labels.masks(layout.at_frame(stack, int(min(seen, key=lambda at: abs(at - row.frame)))))[row.label]
        index, self._visited = layout.at_frame(stack, row.frame), (row.frame, row.label)
        at = dict(zip(layout.spatial, layout.coordinates(index, mask.centre), strict=True))
        visit(view.viewer, view.image, at, layer, row.label, np.sqrt(mask.area))
        self.session.lost = (index, row.label) if row.lost else None
        state = "is lost" if row.lost else f"has confidence {row.confidence:.2f}"
        then = f"If it is {'there, Shift-click on' if row.lost else 'wrong, correct'} it and press Propagate."
        return f"{number + 1} of {len(places)}: object {row.label} {state} on frame {row.frame}. {then}"
