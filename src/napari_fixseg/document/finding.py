"""Finding the rest of the objects, choosing how many of the finds to show, and accepting them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays.tiles import Tiles, filled_tiles
from ..features.masks import CroppedMask, iou, touching
from ..features.plane import Plane
from ..features.window import Box, overlap, union, whole
from ..progress import Progress, Stop
from .editing import use_labels
from .jobs import Job
from .layout import Index, mapped
from .segmentation import NOTHING, Origin, Record, Segmentation
from .segmenting import as_bytes
from .state import Document

ENOUGH_EXAMPLES = 3  # on a plane, for it to go by its own and not by those of the plane that has most
SAME_OBJECT = 0.5  # IoU of a find with a rejected one, and the share of a find that must be free for it to be shown
MOST_IN_ONE_STEP = 200  # finds


def _of(labels: Segmentation, index: Index, origin: Origin) -> dict[int, Record]:
    return {label: one for label, one in labels.records.get(index, {}).items() if one.origin is origin}


class FindJob(Job):
    """Looks on `planes`, by default on all, for objects like the user's own, and replaces the earlier finds there.

    `options` go to `search`: `device`, and a `model` other than the document's. If `progress` raises `Stop`, the
    planes that are finished are kept.
    """

    name = "Find"

    def __init__(
        self,
        document: Document,
        labels: Segmentation | None = None,
        planes: Sequence[Index] | None = None,
        **options: Any,
    ) -> None:
        document.require_image()
        use_labels(document, labels := labels or document.labels or document.new_labels())
        super().__init__(document, labels)
        self.planes = list(self.layout.planes() if planes is None else planes)
        self.options = {"model": document.model, **options}
        self.found: dict[Index, tuple[list[Any], Plane]] = {}

    def run(self, progress: Progress | None = None) -> None:
        from ..finding.search import describe, search  # here, so that torch loads on the worker's thread

        def report(done: float, total: float) -> None:
            if progress:
                progress(len(self.found) + done / total, len(self.planes))

        worked_on = (index for index, own in self.before.records.items() if any(one.is_users for one in own.values()))
        counts = {index: len(self.before.users_masks(index)) for index in dict.fromkeys([*self.planes, *worked_on])}
        source, kind = max(counts, key=counts.__getitem__), None
        self.examples = counts[source]
        for index in self.planes:
            if index == source or not self.examples or counts[index] >= ENOUGH_EXAMPLES:
                known = self._examples(index)
            else:
                kind = kind or describe(self._image(source), **self._examples(source), **self.options)
                known = {"kind": kind}
            edges = Plane(Tiles(self.layout.plane_shape, np.float32))
            given: dict[str, Any] = {"taken": self._taken(index), "edges": edges, "progress": report}
            try:
                finds = list(search(self._image(index), **known, **given, **self.options))
            except Stop:
                if not self.found:
                    raise
                return
            self.found[index] = sorted(finds, key=lambda find: -find.confidence), _compressed(edges)

    def _image(self, index: Index) -> Plane:
        return self.layout.image(index, self.frozen.channels)

    def _examples(self, index: Index) -> dict[str, Any]:
        rejected = [one.found for one in _of(self.before, index, Origin.REJECTED).values()]
        return {"examples": list(self.before.users_masks(index).values()), "rejected": rejected}

    def _taken(self, index: Index) -> Plane:
        replaced = list(_of(self.before, index, Origin.FIND))
        staying = mapped(self.before.data, lambda labels: np.where(np.isin(labels, replaced), 0, labels), np.int32)
        return self.layout.overlay(staying, index)

    def changes(self) -> Iterator[None]:
        """The surest finds get the lowest ids, and those of the earlier finds are used again."""
        document, labels = self.document, self.labels
        for index, (finds, edges) in self.found.items():
            earlier = {label: _hidden(document, labels, index, label) for label in _of(labels, index, Origin.FIND)}
            document.record(labels, index, dict.fromkeys(earlier))
            finds = self._unopposed(index, finds)
            ids = sorted(label for label, record in earlier.items() if record.origin is Origin.FIND)
            ids += document.allocate(labels, max(0, len(finds) - len(ids)))
            records = {}
            for label, (mask, confidence) in zip(ids, finds, strict=False):
                record = Record(Origin.FIND, confidence=float(confidence), found=CroppedMask.tight(*mask))
                records[label] = (
                    _shown(document, labels, index, label, record) if confidence >= document.threshold else record
                )
                if len(records) % MOST_IN_ONE_STEP == 0:
                    yield
            document.record(labels, index, records)
            document.assign(labels, found_edges={**labels.found_edges, index: edges})
            yield

    def _unopposed(self, index: Index, finds: list[Any]) -> list[Any]:
        """Without those that the user has rejected, or that are in a region that they have called complete."""
        rejected = [one.found or NOTHING for one in _of(self.labels, index, Origin.REJECTED).values()]
        complete = [box for where, box in self.labels.complete if where == index]
        near = touching([find.mask.box for find in finds], [mask.box for mask in rejected])
        return [
            find
            for find, others in zip(finds, near, strict=True)
            if not any(_iou(find.mask, rejected[other]) > SAME_OBJECT for other in others)
            and not any(map(partial(_meets, find.mask), complete))
        ]


def _compressed(edges: Plane) -> Plane:
    """In bytes, and with no tile unpacked, since there is one for each frame."""
    small = Tiles(edges.shape, np.uint8)
    for box, tile in filled_tiles(edges.data):
        small[box] = as_bytes(tile)
    return Plane(Tiles.of(small))


def _iou(one: CroppedMask, other: CroppedMask) -> float:
    return iou(one.on(box := union(one.box, other.box)), other.on(box))


def _meets(mask: CroppedMask, box: Box) -> bool:
    return bool((shared := overlap(mask.box, box)) and mask.on(shared).any())


def _hidden(document: Document, labels: Segmentation, index: Index, label: int) -> Record:
    """Take a find's pixels away, unless a script has changed them, and give its new record."""
    if not (record := labels.records[index][label]).checksum:
        return record
    record, mask = labels.lookup(index, label)
    if record.is_users:
        return record
    document.write(labels, index, mask, 0)
    return record.showing(NOTHING)


def _shown(document: Document, labels: Segmentation, index: Index, label: int, record: Record) -> Record:
    assert record.found is not None
    box, mask = record.found
    free = mask & (labels.read(index, box) == 0)
    if free.sum() < SAME_OBJECT * mask.sum():
        return record
    document.write(labels, index, CroppedMask(box, free), label)
    return record.showing(CroppedMask.tight(box, free))


def set_threshold(document: Document, threshold: float) -> None:
    """Show the finds that are at least this sure, and hide the others. Changes in a row are one action."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be from 0 to 1, not {threshold!r}.")
    last = document.history.last
    with document.history.action("Threshold", last if last and last.name == "Threshold" else None):
        document.assign(document, threshold=threshold)
        for labels in document.segmentations:
            for index in list(labels.records):
                records = {}
                for label, one in _of(labels, index, Origin.FIND).items():
                    if one.confidence < threshold:
                        records[label] = _hidden(document, labels, index, label)
                    elif not one.checksum:
                        records[label] = _shown(document, labels, index, label, one)
                document.record(labels, index, records)


def count_finds(labels: Segmentation, index: Index) -> tuple[int, int]:
    """How many are shown on a plane, and how many are hidden."""
    finds = _of(labels, index, Origin.FIND).values()
    return (shown := sum(bool(one.checksum) for one in finds)), len(finds) - shown


def mark_complete(document: Document, labels: Segmentation, index: Index, box: Box | None = None) -> int:
    """Say that every object in a region, by default the whole plane, is labelled as it should be.

    The computed masks there become the user's, and hidden finds go. Gives how many were accepted.
    """
    everything = whole(document.layout.plane_shape)
    if (box := overlap(box or everything, everything)) is None:
        raise ValueError("That region is beside the image.")
    records: dict[int, Record | None] = {}
    for label, one in labels.records.get(index, {}).items():
        if one.checksum and not one.is_users and overlap(one.box, box):
            records[label] = Record(Origin.USER, one.box, one.checksum, one.centre, found=one.found)
        elif one.origin is Origin.FIND and not one.checksum and _meets(one.found or NOTHING, box):
            records[label] = None
    with document.history.action("Mark complete"):
        use_labels(document, labels)
        document.record(labels, index, records)
        others = (one for one in labels.complete if one[0] != index or overlap(one[1], box) != one[1])
        document.assign(labels, complete=(*others, (index, box)), edited=True)
    return sum(one is not None for one in records.values())
