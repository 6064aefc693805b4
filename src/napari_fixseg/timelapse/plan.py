"""Which masks are the user's, which computed ones still hold, and which legs have to be run."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..arrays import as_ids
from ..features.masks import masks_of
from .tracks import Row

Slot = tuple[int, int]  # frame, label


class Leg(NamedTuple):
    """An object's way from a keyframe, up to but not including `stop`."""

    label: int
    start: int
    stop: int
    basis: int
    parent: int = 0
    may_divide: bool = False
    other_key: int | None = None  # the keyframe at the far end, whose own leg counts too

    @property
    def frames(self) -> range:
        step = 1 if self.stop > self.start else -1
        return range(self.start + step, self.stop, step)


def checksums(planes: Iterable[Any]) -> dict[Slot, int]:
    """Of every mask in a stack of labels."""
    found = enumerate(masks_of(as_ids(plane, "labels")) for plane in planes)
    return {(frame, label): piece.checksum for frame, pieces in found for label, piece in pieces.items()}


def sort_out(found: Mapping[Slot, int], earlier: Iterable[Row]) -> dict[Slot, Row]:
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


@dataclass
class Plan:
    legs: list[Leg] = field(default_factory=list)
    stale: set[Slot] = field(default_factory=set)


def plan(rows: Mapping[Slot, Row], count: int, frames: range, ids: Collection[int] | None, context: int) -> Plan:
    """The legs that bring `frames` of the objects `ids` up to date. `context` sums up the image and the model."""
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
            span = range(before.frame + 1 if before else first, after.frame if after else last)
            wanted = range(max(span.start, frames.start), min(span.stop, frames.stop))
            basis = zlib.crc32(
                repr([context, *(key and (key.frame, key.checksum) for key in (before, after))]).encode()
            )
            computed = own[bisect_left(own, (span.start,)) : bisect_left(own, (span.stop,))]
            computed += [] if after or settled else offspring
            if not wanted or _holds(computed, wanted, basis, before, after):
                continue
            result.stale |= {(r.frame, r.label) for r in computed if r.frame in wanted or r.label != label}
            forward, backward = (key if key and not key.lost else None for key in (before, after))
            if forward:
                result.legs.append(Leg(label, forward.frame, wanted.stop, basis, parent, not (after or settled)))
            if backward:
                other = forward.frame if forward else None
                result.legs.append(Leg(label, backward.frame, wanted.start - 1, basis, parent, other_key=other))
    return result


def _holds(computed: list[Row], wanted: range, basis: int, before: Row | None, after: Row | None) -> bool:
    """Whether the rows of a span come from its present keyframes, and reach as far as they can."""
    current = [row for row in computed if row.basis == basis]
    if any(row.basis != basis and row.frame in wanted for row in computed):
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
