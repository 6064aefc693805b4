"""Cutting the objects whose points, settings or pixels have changed."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays.grid import Box, extent, ranges
from ..arrays.lazy import LazyArray
from ..features.masks import CroppedMask, components, deepest, parts_at
from ..features.nearby import read_once
from ..features.plane import Plane
from ..features.prompt import Prompt
from ..features.window import Window, corners, union
from ..progress import Progress
from .editing import number_points, use_labels
from .history import Action
from .jobs import Job
from .layout import Index, mapped
from .segmentation import NOTHING, CutRecord, Origin, Record, Segmentation, intersection
from .state import Document, EdgeMap, Points

if TYPE_CHECKING:
    from ..fixation.objects import Cutter

LEAST_CORRECTION = 2.5  # pixels: a brush stroke this deep also steers the cut, as a point would
NEIGHBOURS = 16  # the points round an edited one whose objects it may have changed
MOST_IN_ONE_STEP = 50  # objects


class Outline(NamedTuple):
    mask: CroppedMask
    cut: CutRecord
    checksum: int  # of the object when it was cut
    kept: CroppedMask  # what of it then stays, if it was the user's


class SegmentJob(Job):
    """Cuts into `labels`, or the document's own, or new ones. `count` then says how many objects it outlined.

    With `edited`, the points that one action added, moved or deleted, it cuts only the objects that those affect, and
    the outlines become part of that action, `join`.
    """

    name = "Segment"

    def __init__(
        self,
        document: Document,
        labels: Segmentation | None = None,
        *,
        edited: Points | None = None,
        join: Action | None = None,
    ) -> None:
        document.require_image()
        self.edited, self.join = edited, join
        _check_inside(document, document.points if edited is None else edited[:0])
        use_labels(document, labels := labels or document.labels or document.new_labels())
        if edited is None and isinstance(labels.data, np.ndarray):
            labels.scanned = None  # a script may have written ids
        number_points(document)
        super().__init__(document, labels)
        self.outlines: dict[Index, dict[int, Outline]] = {}
        self.count = 0

    def run(self, progress: Progress | None = None) -> None:
        """A lazy image is read round old objects only if nothing else has changed."""
        points, live = self.frozen.points, self.edited is not None
        planes, places = self.layout.locate(points.coordinates)
        chosen = points if self.edited is None else self.edited[self.layout.holds(self.edited.coordinates)]
        indices = sorted(set(map(tuple, self.layout.locate(chosen.coordinates)[0].tolist())))

        def report(done: float, total: float) -> None:
            if progress:
                progress(len(self.outlines) + done / total, len(indices))

        for pixels in (True,) if live or isinstance(self.layout.data, np.ndarray) else (False, True):
            self.outlines = {}
            for index in indices:
                here = (planes == index).all(1)
                self.outlines[index] = self._cut(index, places[here].astype(float), points.ids[here], pixels, report)
            if any(self.outlines.values()):
                return

    def _cut(
        self, index: Index, places: np.ndarray, ids: np.ndarray, pixels: bool, progress: Progress
    ) -> dict[int, Outline]:
        from ..fixation.objects import as_points, prompts_for  # here, since the solver is slow to import

        image, cutter = read_once(self.layout.image(index, self.frozen.channels)), self._cutter(index)
        direct, near = self._affected(index, places, ids)
        checked = np.isin(ids, [0, *near]) if near is not None else np.ones(len(ids), bool)
        as_points(places[checked], ids[checked] != 0, image)
        settings, prompts, plans = _settings_hash(cutter, self.frozen.channels), {}, {}

        def would_repeat(cut: CutRecord) -> bool:
            """Whether the same points would give this cut again. An edge map may have been painted anywhere."""
            if near is not None:
                return True  # an edit of points leaves the other objects as they were cut
            if cut.context_hash >> 32 != settings or isinstance(cutter.edges, Plane):
                return False
            return not pixels or cut.context_hash == _context(image, cut.window, settings)

        for label, prompt in prompts_for(image, places, ids, only=near).items():
            record, mask = self.before.lookup(index, label, prompt.inside[0])
            points_hash, kept = zlib.crc32(prompt.inside.tobytes() + b"|" + prompt.outside.tobytes()), NOTHING
            if cut := record.cut:
                intruded = (mask.holds(prompt.rivals) & ~cut.added.holds(prompt.rivals)).any()
                if cut.points_hash == points_hash and not intruded and would_repeat(cut):
                    continue
                prompt = _corrected(prompt, cut.added, cut.erased)
            elif near is not None and label not in direct:
                continue
            elif record.is_users:
                kept = _uncontested(mask, np.vstack([prompt.outside, prompt.rivals]))
                if kept.area == mask.area and mask.holds(prompt.inside).all():
                    continue  # finished, and as its points say
                prompt = _corrected(prompt, kept, NOTHING) if kept.area == mask.area else prompt
            prompts[label], plans[label] = prompt, (points_hash, record.checksum, kept)
        finished, redone = self.before.plane(index), tuple(prompts)
        prompts = {label: replace(one, finished=finished, redone=redone) for label, one in prompts.items()}
        outlines = {}
        for label, (mask, window, edges) in (cutter(prompts, progress) if prompts else {}).items():
            cut = CutRecord(plans[label][0], _context(image, window, settings), window, as_bytes(edges))
            outlines[label] = Outline(mask, cut, *plans[label][1:])
        return outlines

    def _affected(self, index: Index, places: np.ndarray, ids: np.ndarray) -> tuple[set[int], list[int] | None]:
        """The objects that the edited points belong to or lie on; and those with their neighbours, or None for all."""
        if self.edited is None:
            return set(), None
        planes, spots = self.layout.locate(self.edited.coordinates)
        direct, near, here = set[int](), set[int](), (planes == index).all(1)
        for spot, label in zip(spots[here], self.edited.ids[here].tolist(), strict=True):
            away = np.abs(places - spot).max(1)
            near.update(
                ids[np.argpartition(away, min(NEIGHBOURS, len(away) - 1))[:NEIGHBOURS]].tolist() if len(away) else ()
            )
            direct.update([label, self.before.label_at(index, spot), *ids[away == 0].tolist()])
        return direct, [label for label in near | direct if label > 0]

    def _cutter(self, index: Index) -> Cutter:
        from ..fixation.objects import Cutter, as_edges
        from ..fixation.sources import motion_at

        layout, document, edges, motion = self.layout, self.frozen, self.frozen.edges, None
        if isinstance(edges, Segmentation):  # every colour is as good a wall
            edges = EdgeMap(edges.name, mapped(edges.data, lambda labels: labels != 0, bool))
        source = read_once(layout.overlay(edges.data, index)) if isinstance(edges, EdgeMap) else edges
        if layout.frame_axis is not None and not layout.along_z:
            motion = motion_at(layout.stack(index, document.channels), index[layout.along])
        return Cutter(document.settings, as_edges(source, layout.image(index)), document.model, motion)

    def changes(self) -> Iterator[None]:
        """Take away what was cut before, then put each outline round whatever the user has painted."""
        document, labels = self.document, self.labels
        document.make_room(labels, max((max(own, default=0) for own in self.outlines.values()), default=0))
        for index, outlines in self.outlines.items():
            strokes, records = {}, dict[int, Record]()
            for label in filter(self._still_wanted(index), outlines):
                new = outlines[label]
                record, mask = labels.lookup(index, label, new.mask.centre if new.mask.area else (0, 0))
                kept = mask if record.is_users and record.checksum != new.checksum else new.kept
                strokes[label] = (record.cut.added, record.cut.erased) if record.cut else (kept, NOTHING)
                document.write(labels, index, CroppedMask(mask.box, mask.mask & ~strokes[label][0].on(mask.box)), 0)
            for label, (added, erased) in strokes.items():
                (box, inside), cut, *_ = outlines[label]
                document.put(labels, index, CroppedMask(box, inside & ~erased.on(box)), label)
                drawn = labels.mask(index, label, union(box, added.box) if added.area else box)
                records[label] = Record(Origin.CUT, cut=cut._replace(added=added, erased=erased)).showing(drawn)
                self.count += 1
                if self.count % MOST_IN_ONE_STEP == 0:
                    yield
            document.record(labels, index, records)

    def _still_wanted(self, index: Index) -> Callable[[int], bool]:
        """Which objects have the points that they were cut from."""
        now, then = (one.points[one.points_on(index)] for one in (self.document, self.frozen))
        same = self.document.points is self.frozen.points
        return lambda label: same or now[now.ids == label].equals(then[then.ids == label])


def _check_inside(document: Document, points: Points) -> None:
    layout = document.layout
    for point in points.coordinates[~layout.holds(points.coordinates)][:1]:
        at = dict(zip(layout.spatial, point, strict=True))
        for axis, count in zip(layout.leading, layout.counts, strict=True):
            if not -0.5 <= at[axis] < count - 0.5:
                raise ValueError(
                    f"A point is outside the image: it is at {at[axis]:g} on axis {axis}, of 0 to {count - 1}."
                )
        where, (height, width) = f"row {at[layout.row_axis]:g}, column {at[layout.col_axis]:g}", layout.plane_shape
        raise ValueError(f"The point at {where} is outside the image of {height} x {width} pixels.")


def as_bytes(edges: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(255 * edges.clip(0, 1)), np.uint8)


def _settings_hash(cutter: Cutter, channels: tuple[int, ...] | None) -> int:
    edges = "layer" if isinstance(cutter.edges, Plane) else cutter.edges
    settings = [float(value) for value in astuple(cutter.settings)]
    described = (settings, edges, cutter.model and cutter.model.fingerprint, cutter.motion is None, *(channels or ()))
    return zlib.crc32(repr(described).encode()) >> 1


def _context(image: Plane, window: Window, settings: int) -> int:
    """A hash of all but the points that a cut depends on."""
    return settings << 32 | zlib.crc32(window.sample(image, min(window.side, 64)).pixels.tobytes())


def _uncontested(mask: CroppedMask, others: np.ndarray) -> CroppedMask:
    """Without each part that has a background point or another object's on it, which asks for it to be cut afresh."""
    contested = parts_at(mask.mask, others[mask.holds(others)] - corners(mask.box)[0])
    return CroppedMask.tight(mask.box, mask.mask & ~contested)


def _corrected(prompt: Prompt, added: CroppedMask, erased: CroppedMask) -> Prompt:
    """The prompt with a point in each of the user's brush strokes."""
    points = []
    for own, (box, mask) in ((prompt.inside, added), (prompt.outside, erased)):
        parts = components(mask)
        largest = np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:4] + 1
        strokes = (deepest(CroppedMask(box, parts == part)) for part in largest)
        points.append(np.vstack([own, *(point for depth, point in strokes if depth >= LEAST_CORRECTION)]))
    return replace(prompt, inside=points[0], outside=points[1])


def edge_map(document: Document) -> LazyArray:
    """The map that the cuts used, as the maximum over the objects. It is drawn when it is read, so it follows undo."""

    def read(box: Box) -> np.ndarray:
        layout, labels, block = document.layout, document.labels, np.zeros(extent(box), np.float32)
        sides = dict(zip(layout.label_axes, box, strict=True))
        area, along = (sides[layout.row_axis], sides[layout.col_axis]), ranges(tuple(sides[a] for a in layout.leading))
        for index in product(*along) if labels else ():
            assert labels is not None
            plane = layout.overlay(block, tuple(map(range.index, along, index)))
            _draw_edges(block[plane.index()], area, labels.records.get(index, {}), labels.found_edges.get(index))
        return block

    return LazyArray(document.layout.shape, np.float32, read)


def _draw_edges(plane: np.ndarray, area: Box, records: Mapping[int, Record], found: Plane | None) -> None:
    if found:
        plane[:] = found.read(*area)[0] / np.float32(255)
    for cut in (record.cut for record in records.values() if record.cut):
        if shared := intersection(area, cut.window.box):
            edges = cut.window.paste(cut.edges / np.float32(255), cut.window.box, fill=0)[shared[1]]
            np.maximum(plane[shared[0]], edges, out=plane[shared[0]])
