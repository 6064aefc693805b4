"""Propagating and refining, and the tracks that a document's records describe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import as_ids, ids_in, relabelled
from ..features.masks import CroppedMask, masks_of
from ..features.plane import Frames
from ..features.window import whole
from ..io.project.archive import copy_into
from ..progress import Progress
from ..timelapse.plan import Slot, reconcile_edits
from ..timelapse.tracks import Row, Tracks, as_rows, as_table
from .history import Patch
from .jobs import Job
from .layout import Index
from .segmentation import NOTHING, Origin, Record, Segmentation
from .state import Document

if TYPE_CHECKING:
    import pandas as pd

LEAST_LEFT = 2 / 3  # of a find that a propagated mask overlaps, for it to be another object


def recorded_rows(labels: Segmentation, stack: Index, *, finds: bool = True) -> list[Row]:
    """What the records say of a stack. Masks that were carried along another axis are keyframes along this one."""
    layout, rows = labels.layout, []
    for frame in range(layout.counts[layout.along]):
        for label, one in labels.records.get(layout.at_frame(stack, frame), {}).items():
            if one.origin in (Origin.FIND, Origin.REJECTED):
                listed, keyframe = finds and bool(one.checksum), False
            elif one.origin is Origin.PROPAGATION and one.axis == layout.frame_axis:
                listed, keyframe = True, False
            else:  # without pixels, only the user's word that it is absent counts
                listed, keyframe = bool(one.checksum) or one.origin is Origin.USER, True
            if listed:
                parent, lost = labels.parents.get(label, 0), not one.checksum
                rows.append(Row(frame, label, keyframe, parent, one.confidence, lost, one.checksum, one.inputs_hash))
    return rows


def tracks(labels: Segmentation, stack: Index | None = None, progress: Progress | None = None) -> Tracks:
    """One stack's labels as they stand, with their table. A mask that a script has changed is a keyframe."""
    layout = labels.layout
    stack, count, found = stack or layout.stacks()[0], layout.counts[layout.along], dict[Slot, int]()
    for frame in range(count):
        found |= {(frame, label): mask.checksum for label, mask in labels.masks(layout.at_frame(stack, frame)).items()}
        if progress:
            progress(frame + 1, count)
    rows = reconcile_edits(found, recorded_rows(labels, stack)).values()
    table = as_table(row._replace(parent=labels.parents.get(row.label, 0)) for row in rows)
    frames = layout.frames(labels.data, stack)
    return Tracks(labels.data if len(labels.data.shape) == 3 and frames.stack.axis == 0 else frames, table)


def propagated_stacks(labels: Segmentation) -> list[Index]:
    """The first plane of each stack that has computed masks or a lineage."""
    layout = labels.layout
    if layout.frame_axis is None:
        return []
    planes = (
        at
        for at, own in labels.records.items()
        if any(not one.is_users or label in labels.parents for label, one in own.items())
    )
    return sorted({layout.at_frame(index, 0) for index in planes})


def take_tables(labels: Segmentation, tables: Mapping[Index, pd.DataFrame], axis: int) -> None:
    """Give labels that are not attached yet the records in tables of `Tracks`, each by its stack's first plane."""
    along = labels.layout.leading.index(axis)
    for stack, table in tables.items():
        if not table.frame.between(0, labels.layout.counts[along] - 1).all():
            raise ValueError(f"The lineage names frames that '{labels.name}' does not have.")
        labels.parents = {**labels.parents, **Tracks(None, table).parents}
        for frame, rows in _by_frame(as_rows(table)).items():
            masks = labels.masks(index := (*stack[:along], frame, *stack[along + 1 :]))
            labels.records[index] = {row.label: _as_record(row, masks.get(row.label, NOTHING), axis) for row in rows}
            labels.allocated = max(labels.allocated, *labels.records[index])


def _by_frame(rows: Iterable[Row]) -> dict[int, list[Row]]:
    frames: dict[int, list[Row]] = {}
    for row in rows:
        frames.setdefault(row.frame, []).append(row)
    return frames


def _as_record(row: Row, mask: CroppedMask, axis: Any) -> Record:
    if row.keyframe or row.checksum != mask.checksum:
        return Record(Origin.USER).showing(mask)
    return Record(Origin.PROPAGATION, confidence=row.confidence, inputs_hash=row.inputs_hash, axis=axis).showing(mask)


@dataclass(frozen=True)
class _Result(Frames):
    """Counts how often each frame has been written, so that a run can be watched."""

    writes: Counter[int] = field(default_factory=Counter)

    def __setitem__(self, frame: int, labels: np.ndarray) -> None:
        super().__setitem__(frame, labels)
        self.writes[frame] += 1


@dataclass(frozen=True)
class _WithoutFinds(Frames):
    finds: Mapping[int, Collection[tuple[int, int]]] = field(default_factory=dict)  # labels and checksums, by frame

    def __getitem__(self, frame: int) -> np.ndarray:
        labels = as_ids(super().__getitem__(frame), "labels")
        for label, (box, mask) in (masks := masks_of(labels) if self.finds.get(frame) else {}).items():
            if (label, masks[label].checksum) in self.finds[frame]:
                labels[box][mask] = 0
        return labels


class StackJob(Job):
    """Fills `data`, which can be watched meanwhile, for the `stacks` through some planes; by default for all.

    `options` go to the function: `frames`, `ids`, `device`, and a `model` other than the document's.
    """

    def __init__(
        self, document: Document, labels: Segmentation, stacks: Sequence[Index] | None = None, **options: Any
    ) -> None:
        super().__init__(document, labels)
        self.stacks = self.layout.stacks() if stacks is None else [self.layout.at_frame(one, 0) for one in stacks]
        self.options, self.data = {"model": document.model, **options}, self.layout.zeros()
        self.results = {stack: _Result(self.layout.frames(self.data, stack).stack) for stack in self.stacks}

    def is_computed(self, index: Index) -> int:
        """How often a plane has been written, apart from its first write, which only copies the labels."""
        result = self.results.get(self.layout.at_frame(index, 0))
        return max(0, result.writes[index[self.layout.along]] - 1) if result else 0

    def _busy(self, progress: Progress | None) -> Iterator[tuple[Index, dict[str, Any]]]:
        """The stacks that have something to work on, or else one, for the function to say what is missing."""
        ids, stacks = self.options.get("ids"), self.stacks
        if len(stacks) > 1:
            present = {one: set().union(*map(ids_in, self._relevant(one))) for one in stacks}
            stacks = [one for one, own in present.items() if own and (ids is None or own & set(ids))] or stacks[:1]

        def report(done: float, total: float) -> None:
            if progress:
                progress(number + done / total, len(stacks))

        for number, stack in enumerate(stacks):  # noqa: B007
            yield stack, {"out": self.results[stack], "progress": report, **self.options}

    def _relevant(self, stack: Index) -> Iterable[np.ndarray]:
        return self.layout.frames(self.before.data, stack)


class PropagateJob(StackJob):
    """Carries the user's objects through the frames. `table` then has the rows of all the stacks that it ran on."""

    name = "Propagate"

    def run(self, progress: Progress | None = None) -> None:
        from ..timelapse.api import propagate  # here, so that torch loads on the worker's thread

        self.tables: dict[Index, pd.DataFrame] = {}
        self.born: list[tuple[Index, int]] = []  # daughters, under their ids in their stack's result
        self.planes: dict[Index, tuple[Patch | None, dict[int, Record | None]]] = {}
        for stack, options in self._busy(progress):
            given = Tracks(self._relevant(stack), as_table(recorded_rows(self.before, stack, finds=False)))
            image = self.layout.stack(stack, self.frozen.channels)
            self.tables[stack] = table = propagate(image, given, along_z=self.layout.along_z, **options).table
            self.born += [(stack, int(label)) for label in sorted(set(table.label) - self._compare(stack, table))]
        if not self.labels.is_scanned:
            self.labels.highest()  # better done on this thread

    def _relevant(self, stack: Index) -> _WithoutFinds:
        finds = {
            index[self.layout.along]: {(label, one.checksum) for label, one in own.items() if one.origin is Origin.FIND}
            for index, own in self.before.records.items()
            if self.layout.at_frame(index, 0) == stack
        }
        return _WithoutFinds(self.layout.frames(self.before.data, stack).stack, finds)

    def _compare(self, stack: Index, table: pd.DataFrame) -> set[int]:
        """Work out what changes on each plane. Gives the ids that were there before."""
        rows, known, given = _by_frame(as_rows(table)), set[int](), self._relevant(stack)
        box = whole(self.layout.plane_shape)
        for frame in range(self.layout.counts[self.layout.along]):
            index = self.layout.at_frame(stack, frame)
            records = self.before.records.get(index, {})
            if not (records or frame in rows):
                continue
            old, new = self.before.read(index, box), self.results[stack][frame].copy()
            without_finds = given[frame] if given.finds.get(frame) else old
            replaced = [label for label, one in records.items() if one.origin not in (Origin.FIND, Origin.REJECTED)]
            known |= ids_in(without_finds) | set(replaced)
            masks, changed = masks_of(new), dict[int, Record | None].fromkeys(replaced)
            for row in rows.get(frame, ()):
                record, was = (
                    _as_record(row, masks.get(row.label, NOTHING), self.layout.frame_axis),
                    records.get(row.label),
                )
                same = was and was.checksum == record.checksum and (row.keyframe or was == record)
                changed[row.label] = was if same else record
            if without_finds is not old:
                changed = _put_back(masks_of(np.where(without_finds == old, 0, old)), records, new) | changed
            changed = {label: one for label, one in changed.items() if one is not records.get(label)}
            patch = None if np.array_equal(old, new) else Patch.of(self.labels, index, box, old, new)
            if patch or changed:
                self.planes[index] = patch, changed
        return known

    def changes(self) -> Iterator[None]:
        """Frame by frame. An object that the user has touched on a frame since the run began stays as it is there."""
        document, labels, layout = self.document, self.labels, self.layout
        document.attach(labels)
        numbers = dict(zip(self.born, document.allocate(labels, len(self.born)), strict=True))
        assert self.before.log is not None
        touched = {patch.index for patch in self.before.log.patches} | {
            index for index, own in labels.records.items() if own is not self.before.records.get(index)
        }
        for index, (patch, records) in self.planes.items():
            stack = layout.at_frame(index, 0)
            renamed = {label: numbers[stack, label] for label in records if numbers.get((stack, label), label) != label}
            if renamed or index in touched:
                self._merge(index, patch, {renamed.get(label, label): one for label, one in records.items()}, renamed)
            else:
                if patch:
                    document.history.make(patch)
                document.record(labels, index, records)
            yield
        for stack, table in self.tables.items():
            renamed = {label: number for (where, label), number in numbers.items() if where == stack}
            self.tables[stack] = table.replace({"label": renamed, "parent": renamed}) if renamed else table
        self.table = as_table(row for table in self.tables.values() for row in as_rows(table))
        if self.planes:
            here, present = set(self.table.label), {label for own in labels.records.values() for label in own}
            others = {daughter: mother for daughter, mother in labels.parents.items() if daughter in present - here}
            document.assign(labels, parents=others | Tracks(None, self.table).parents, edited=True)

    def _merge(
        self, index: Index, patch: Patch | None, records: dict[int, Record | None], renamed: dict[int, int]
    ) -> None:
        labels, box = self.labels, whole(self.layout.plane_shape)
        now, then = labels.records.get(index, {}), self.before.records.get(index, {})
        current, old = labels.read(index, box), self.before.read(index, box)
        theirs = {label for label in now.keys() | then.keys() if now.get(label) is not then.get(label)}
        theirs |= ids_in(current[current != old]) | ids_in(old[current != old])
        if patch:
            new = relabelled(patch.unpacked()[1].reshape(old.shape), lambda label: renamed.get(label, label))
            free = (current == old) & ~np.isin(old, list(theirs))
            self.document.write(labels, index, CroppedMask(box, free), np.where(np.isin(new, list(theirs)), 0, new))
        masks = labels.masks(index)
        records = {label: one and one.showing(masks.get(label, NOTHING)) for label, one in records.items()}
        self.document.record(labels, index, {label: one for label, one in records.items() if label not in theirs})


def _put_back(
    finds: Mapping[int, CroppedMask], records: Mapping[int, Record], labels: np.ndarray
) -> dict[int, Record | None]:
    """Write the finds that propagation has not covered into its `labels`, and give the records that change."""
    changed: dict[int, Record | None] = {}
    for label, (box, mask) in finds.items():
        free = mask & (labels[box] == 0)
        if free.sum() < LEAST_LEFT * mask.sum():
            changed[label] = None
            continue
        labels[box][free] = label
        if not np.array_equal(free, mask):
            changed[label] = records[label].showing(CroppedMask.tight(box, free))
    return changed


class RefineJob(StackJob):
    """Improves the masks, into new labels, `result`: the same objects with the same lineage, on every plane."""

    name = "Refine"

    def run(self, progress: Progress | None = None) -> None:
        from ..timelapse.api import refine

        before, layout = self.before, self.layout
        given = before.copy_of_labels()  # the function reads each frame three times
        before.data = given
        busy = list(self._busy(progress))
        if len(busy) < len(layout.stacks()):
            copy_into(self.data, given)
        for stack, options in busy:
            refine(layout.stack(stack, self.frozen.channels), layout.frames(given, stack), **options)
        self.result = result = Segmentation(f"{before.name} refined", self.data, layout, "refined", present=False)
        result.parents, result.allocated = before.parents, max(before.allocated, int(given.highest))
        for index in layout.planes():
            records, old = dict(before.records.get(index, {})), before.masks(index)
            for label, mask in result.masks(index).items() if old else ():
                intact = label in records and records[label].checksum == old[label].checksum
                record = records[label] if intact else Record(Origin.USER)
                if self.is_computed(index) and record.is_users and label in (self.options.get("ids") or old):
                    record = Record(Origin.REFINEMENT)
                records[label] = record.showing(mask)._replace(cut=None, found=record.found and mask)
            if records:
                result.records[index] = records

    def _relevant(self, stack: Index) -> Iterable[np.ndarray]:
        frames = self.layout.frames(self.before.data, stack)
        return (
            frames[frame] for frame in self.options.get("frames") or range(frames.shape[0]) if frame < frames.shape[0]
        )

    def changes(self) -> Iterator[None]:
        self.document.assign(self.document.attach(self.result), present=True, edited=True)
        yield
