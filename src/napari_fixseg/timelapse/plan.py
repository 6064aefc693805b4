"""Which masks are the user's, which computed ones still hold, and which spans have to be run."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..arrays import as_ids
from ..features.masks import masks_of
from .tracks import Row

Slot = tuple[int, int]  # frame, label
LEAST_LEFT = 0.5  # of a daughter that was painted over, for the rest to be a cell


class TrackSpan(NamedTuple):
    """An object's way from a keyframe, up to but not including `stop`."""

    label: int
    start: int
    stop: int
    inputs_hash: int
    parent: int = 0
    may_divide: bool = False
    other_key: int | None = None  # the keyframe at the far end, whose own span counts too

    @property
    def frames(self) -> range:
        step = 1 if self.stop > self.start else -1
        return range(self.start + step, self.stop, step)


def checksums(planes: Iterable[Any]) -> dict[Slot, int]:
    """Of every mask in a stack of labels."""
    found = enumerate(masks_of(as_ids(plane, "labels")) for plane in planes)
    return {(frame, label): piece.checksum for frame, pieces in found for label, piece in pieces.items()}


def reconcile_edits(found: Mapping[Slot, int], earlier: Iterable[Row]) -> dict[Slot, Row]:
    """Rows for the masks found, given as checksums. Whatever differs from the earlier rows is the user's."""
    known = {(row.frame, row.label): row for row in earlier}
    parents = {row.label: row.parent for row in known.values() if row.parent}
    present = {label for _, label in found}
    rows = {}
    for slot in found.keys() | known.keys():
        checksum, row = found.get(slot, 0), known.get(slot)
        if slot[1] not in present:  # erased on every frame
            continue
        if row is None or row.keyframe or row.checksum != checksum:
            row = Row(*slot, True, parents.get(slot[1], 0), lost=not checksum, checksum=checksum)
        rows[slot] = row
    return rows


def keep_sisters(rows: dict[Slot, Row], area: Callable[[int, int], int]) -> None:
    """Where the user has drawn a mother after her division, a daughter that was left there is a cell of her own."""
    for (frame, label), row in sorted(rows.items()):
        mother, earlier = rows.get((frame, row.parent)), max(0, frame - 1)
        if mother and mother.keyframe and not mother.lost and not row.lost:
            usual = max(area(earlier, label), area(frame + 1, label) if (frame + 1, label) in rows else 0)
            if not row.keyframe or area(frame, label) > LEAST_LEFT * usual > 0:
                rows.update({slot: own._replace(parent=0) for slot, own in rows.items() if own.label == label})
                rows[frame, label] = Row(frame, label, True, checksum=row.checksum)


@dataclass
class Plan:
    spans: list[TrackSpan] = field(default_factory=list)
    stale: set[Slot] = field(default_factory=set)


def plan(
    rows: Mapping[Slot, Row], count: int, frames: range, ids: Collection[int] | None, context: Callable[[int], int]
) -> Plan:
    """The spans that bring `frames` of the objects `ids` up to date. `context` sums up a frame and the model."""
    life: dict[int, list[Row]] = defaultdict(list)
    for _, row in sorted(rows.items()):
        life[row.label].append(row)
    daughters: dict[int, list[int]] = defaultdict(list)
    for label, own in life.items():
        daughters[own[0].parent].append(label)

    def descendants(label: int) -> list[Row]:
        below, waiting = [], [label]
        seen = {label}
        while waiting:
            for daughter in set(daughters.get(waiting.pop(), ())) - seen:
                below += life[daughter]
                waiting.append(daughter)
                seen.add(daughter)
        return below

    result = Plan()
    for label, own in life.items():  # mothers come before their daughters
        keys = [row for row in own if row.keyframe and (row.frame, label) not in result.stale]
        if not keys or (ids is not None and label not in ids):
            continue
        parent, offspring = own[0].parent, descendants(label)
        if any(row.frame <= key.frame for row in offspring for key in keys[-1:] if not key.lost):
            # The user has drawn the mother after her division, so there was none. What is left of the daughters
            # on that frame is no work of the user's.
            painted = {key.frame for key in keys}
            result.stale |= {(row.frame, row.label) for row in offspring if not row.keyframe or row.frame in painted}
            offspring = []
        # A daughter that the user has worked on fixes the division before her.
        settled = any(row.keyframe for row in offspring)
        first = own[0].frame if parent else 0
        last = min(row.frame for row in offspring) if settled else count
        for before, after in zip([None, *keys], [*keys, None], strict=True):
            gap = range(before.frame + 1 if before else first, after.frame if after else last)
            wanted = range(max(gap.start, frames.start), min(gap.stop, frames.stop))
            inputs_hash = zlib.crc32(
                repr([key and (key.frame, key.checksum, context(key.frame)) for key in (before, after)]).encode()
            )
            computed = own[bisect_left(own, (gap.start,)) : bisect_left(own, (gap.stop,))]
            computed += [] if after or settled else offspring
            if not wanted or _holds(computed, wanted, inputs_hash, before, after):
                continue
            result.stale |= {(r.frame, r.label) for r in computed if r.frame in wanted or r.label != label}
            forward, backward = (key if key and not key.lost else None for key in (before, after))
            if forward:
                result.spans.append(
                    TrackSpan(label, forward.frame, wanted.stop, inputs_hash, parent, not (after or settled))
                )
            if backward:
                other = forward.frame if forward else None
                result.spans.append(
                    TrackSpan(label, backward.frame, wanted.start - 1, inputs_hash, parent, other_key=other)
                )
    return result


def _holds(computed: list[Row], wanted: range, inputs_hash: int, before: Row | None, after: Row | None) -> bool:
    """Whether the rows of a span come from its present keyframes, and reach as far as they can."""
    current = [row for row in computed if row.inputs_hash == inputs_hash]
    if any(row.inputs_hash != inputs_hash and row.frame in wanted for row in computed):
        return False
    missing = set(wanted) - {row.frame for row in current}
    ended = [row.frame for row in current if row.lost]
    if before and not before.lost:
        ends_at = max((row.frame for row in current), default=-1)
        if not (after and not after.lost):
            return not missing or (ends_at in ended and min(missing) > ends_at)
        return not missing or bool(ended and min(ended) < min(missing) and max(missing) < max(ended))
    starts_at = min((row.frame for row in current), default=-1)
    return not missing or (starts_at in ended and max(missing) < starts_at)
