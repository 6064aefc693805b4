"""Propagating and refining from layers: plan on the main thread, run on any, and write on the main thread again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from ..arrays import relabelled
from ..arrays.tiles import Tiles
from ..features.window import whole
from ..progress import Progress
from ..timelapse.plan import Slot
from ..timelapse.tracks import Tracks, as_rows, as_table
from .axes import Geometry, full_data
from .companions import add
from .editing import Change, check_labels, highest_id, is_stale, make_room, writing
from .frames import Frames, checksums_of, rows_for, rows_of, scan, scratch
from .ledger import Ledger
from .lineage import Centre, Run, centres_of, follow_undo, lineage_from, show_lineage
from .masks import ReadyJob
from .preview import empty_preview, show_preview
from .state import remembered, unwrapped, viewer_of
from .teaching import model_in_use


class StackJob:
    """Work on the stack in view."""

    def __init__(self, image: Image, labels: Labels | Image) -> None:
        self.geometry, self.viewer, self.labels = Geometry(image), viewer_of(image), labels
        self.position = self.geometry.at_frame(self.geometry.shown(self.viewer), 0)
        self.stack = self.geometry.stack(self.position)
        check_labels(self.geometry, labels)
        self._needed = [labels] if labels in self.viewer.layers else []

    @property
    def stale(self) -> bool:
        return is_stale(self.viewer, self.geometry, self.labels, self._needed)

    def frames(self, layer: Labels | Image) -> Frames:
        return Frames(self.geometry.stack(self.position, full_data(layer)))

    def current(self) -> Tracks:
        """The labels as they stand, with their table."""
        frames = self.frames(self.labels)
        table = as_table(rows_of(self.labels, self.position, frames))
        data = full_data(self.labels)
        return Tracks(data if len(data.shape) == 3 and frames.stack.axis == 0 else frames, table)


class FillJob(StackJob):
    """Fills `out`, which can be watched meanwhile. `options` go to the function."""

    complete = False

    def __init__(self, image: Image, labels: Labels | Image, **options: Any) -> None:
        super().__init__(image, labels)
        self.options, self.looks = options, {"colormap": labels.colormap} if isinstance(labels, Labels) else {}
        self.data = self.geometry.zeros(np.int32)
        self.out = Frames(
            self.geometry.stack(self.position, self.data[0] if isinstance(self.data, list) else self.data)
        )
        self._preview: Labels | None = None
        self._drawn: tuple[int, int] | None = None

    def show(self) -> None:
        """Draw the frame in view, if it is newly computed. A frame's first write is only a copy of the labels."""
        frame = dict(self.geometry.shown(self.viewer))[self.stack.axis]
        if (writes := self.out.writes[frame]) > 1 and self._drawn != (frame, writes):
            self._drawn = frame, writes
            if self._preview is None:
                self._preview = show_preview(self.viewer, self.geometry, self.data, **self.looks)
            else:
                self._preview.refresh(extent=False)

    def hide(self) -> None:
        if self._preview in self.viewer.layers:
            empty_preview(self._preview, self.geometry)


class RefineJob(FillJob):
    def run(self, progress: Progress | None = None) -> None:
        from ..timelapse.api import refine  # here, so that torch loads on the worker's thread

        given = self.frames(self.labels)
        if not isinstance(given.stack.first.data, np.ndarray | Tiles):  # the function reads each frame three times
            given, slow = scratch(given), given
            for frame, plane, _ in scan(slow):
                given[frame] = plane
        refine(self.stack, given, out=self.out, progress=progress, **self.options)
        self.result = self.geometry.new_labels(f"{self.labels.name} refined", self.data, **self.looks)
        computed = remembered(self.result, Ledger).computed
        for (frame, label), checksum in checksums_of(self.out).items():
            computed[self.geometry.at_frame(self.position, frame)].add((label, checksum))
        self.complete = True

    def finish(self) -> Labels:
        self.hide()
        add(self.viewer, self.result, self.geometry.image, "refined")
        return self.result


class PropagateJob(FillJob):
    def __init__(self, image: Image, labels: Labels | Image, **options: Any) -> None:
        super().__init__(image, labels, **options)
        self._ready = ReadyJob(image, labels)
        self.labels: Labels = self._ready.labels
        self._run: Run | None = None
        self._number: Callable[[int], int] | None = None

    def run(self, progress: Progress | None = None) -> None:
        from ..timelapse.api import propagate

        if self._ready.copies:
            self._ready.copy()
        self._remember_labels()
        options = {"along_z": self.geometry.axes.along_z, **self.options}
        given = Tracks(self.before, as_table(self.earlier))
        self.tracks = propagate(self.stack, given, out=self.out, progress=progress, **options)
        self.rows, self.centres = as_rows(self.tracks.table), list[Centre]()
        self.changed = {row.frame for row in self.earlier if row.checksum}
        for frame, plane, pieces in scan(self.out):
            self.centres += centres_of(frame, pieces)
            (self.changed.discard if np.array_equal(plane, self.before[frame]) else self.changed.add)(frame)
        self.lineage = lineage_from(self.centres, self.tracks.parents)
        highest_id(self.labels)  # a search, if one is needed, is better done on this thread
        self.complete = True

    def _remember_labels(self) -> None:
        """Read the layer once. The run works from a copy, since the user may paint meanwhile."""
        self.before = scratch(self.out, lazy=not isinstance(self.data, np.ndarray))
        found, centres = dict[Slot, int](), list[Centre]()
        for frame, plane, pieces in scan(self.frames(self.labels)):
            self.before[frame] = plane
            found |= {(frame, label): piece.checksum for label, piece in pieces.items()}
            centres += centres_of(frame, pieces)
        self.earlier = rows_for(self.labels, self.position, found)
        self.lineage_before = lineage_from(centres, {row.label: row.parent for row in self.earlier if row.parent})

    def _avoid_taken_ids(self) -> None:
        """A new daughter's id may be in use on another plane, or the user may have taken it during the run."""
        known, highest = {row.label for row in self.earlier}, highest_id(self.labels)
        born = sorted({row.label for row in self.rows} - known)
        if born and born[0] <= highest:
            numbers = {label: number for number, label in enumerate(born, max([highest, *known]) + 1)}

            def number(label: int) -> int:
                return numbers.get(label, label)

            self._number = number
            self.rows = [row._replace(label=number(row.label), parent=number(row.parent)) for row in self.rows]
            centres = [(number(int(label)), *place) for label, *place in self.centres]
            self.lineage = lineage_from(centres, {row.label: row.parent for row in self.rows if row.parent})

    def _changes(self) -> Iterator[Change]:
        """Frame by frame, wherever the user has not painted since the run began."""
        lineages = self.lineage_before, self.lineage
        for frame in sorted(self.changed):
            if full_data(self.labels).shape != self.geometry.shape:
                return  # the user has replaced the data
            now, old, new = self.frames(self.labels), self.before[frame], self.out[frame]
            new = relabelled(new, self._number) if self._number else new
            change = Change.of(now.stack[frame], whole(old.shape), (old != new) & (now[frame] == old), new)
            if len(change.values):
                self._run = self._run or Run.of(self.geometry, self.position, *lineages, self.labels, change)
                yield change

    def steps(self) -> Iterator[None]:
        """Write the new masks as one undo step, a little at a time."""
        try:
            self._avoid_taken_ids()
            make_room(self.labels, max(row.label for row in self.rows))
            for rows in (self.earlier, self.rows):  # first, so that no mask is taken for the user's meanwhile
                remembered(self.labels, Ledger).record(self.geometry, self.position, rows)
                yield
            yield from writing(self.labels, self._changes())
            yield
        finally:
            self.hide()
        yield
        if not self.stale:
            self._ready.finish()
            yield
        if not self.stale and not self.geometry.axes.along_z:
            show_lineage(self.viewer, self.geometry, self.position, *self.lineage)
            if self._run:
                follow_undo(self.labels, self._run)

    def finish(self) -> Labels:
        for _ in self.steps():
            pass
        return self.labels


def propagate(image: Image, labels: Labels | Image, **options: Any) -> Labels:
    """Carry the user's labels through the stack, in their own layer, and show the lineage in a Tracks layer.

    Masks from an earlier run are recomputed only where a keyframe has changed. `options` are those of
    `napari_fixseg.propagate`: `model` (by default the viewer's), `device`, `frames` and `ids`. Labels that cannot be
    edited where they are go into a new layer.
    """
    options.setdefault("model", model_in_use(image))
    job = PropagateJob(unwrapped(image), unwrapped(labels), **options)
    job.run()
    return job.finish()


def refine(image: Image, labels: Labels | Image, **options: Any) -> Labels:
    """Improve the masks on every frame, into a new layer. `options` are as for `propagate`."""
    options.setdefault("model", model_in_use(image))
    job = RefineJob(unwrapped(image), unwrapped(labels), **options)
    job.run()
    return job.finish()


def tracks(image: Image, labels: Labels | Image) -> Tracks:
    """A layer's labels along the stack in view, with the table of keyframes, parents and confidence."""
    return StackJob(unwrapped(image), unwrapped(labels)).current()
