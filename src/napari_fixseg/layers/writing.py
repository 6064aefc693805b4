"""Putting cuts into a Labels layer, round whatever the user has painted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels

from ..features.masks import CroppedMask
from ..features.plane import Plane
from ..features.window import Window, union
from .axes import Geometry, Position, full_data
from .editing import Change, finish_writing, write
from .ledger import Ledger, State
from .state import remembered

if TYPE_CHECKING:
    from ..fixation.objects import Cut
    from .tasks import Outcome


def write_cuts(
    geometry: Geometry, labels: Labels, tasks: Mapping[Position, Outcome], deleted: Collection[tuple[Position, int]]
) -> dict[Position, list[Window]]:
    """Write the cuts and remove the `deleted` objects, as one undo step. Returns the windows that this touched."""
    finish_writing(labels)
    objects, changes, written = remembered(labels, Ledger).objects, [], []
    data = full_data(labels)
    for position in {*tasks, *(where for where, _ in deleted)}:
        plane, histories = geometry.overlay(data, position), objects[position]
        cuts: dict[int, Cut | None] = {label: None for where, label in deleted if where == position}
        cuts |= tasks[position].cuts if position in tasks else {}
        cuts = {label: cut for label, cut in cuts.items() if label in histories}
        states = {
            label: histories[label].now(plane, label, *([cut.piece.box] if cut else [])) for label, cut in cuts.items()
        }
        changes += _changes(plane, states, cuts)
        written += [(position, label, state, cuts[label]) for label, state in states.items()]
    write(labels, changes)

    windows: dict[Position, list[Window]] = defaultdict(list)
    for position, label, before, cut in written:
        history, after = objects[position][label], before._replace(piece=before.added, inputs=None)
        if cut:
            box = union(cut.piece.box, *([before.added.box] if before.added.area else []))
            mask = geometry.overlay(full_data(labels), position).read(*box)[0] == label
            after = after._replace(piece=CroppedMask.tight(box, mask), inputs=tasks[position].inputs[label])
        windows[position] += [one.window for one in (history.cut, cut) if one]
        history.states += [before, after]
        history.cut, history.painted = cut or history.cut, None
    for position, label, _, cut in written:
        if not cut:
            remembered(labels, Ledger).note_removed(position, label)
    return windows


def _changes(plane: Plane, states: dict[int, State], cuts: dict[int, Cut | None]) -> list[Change]:
    """Take away what we wrote before, then put each cut where no label is in its way."""
    taken: list[Change] = []
    put: list[Change] = []
    for label, state in states.items():
        box, cut = state.piece.box, cuts[label]
        gone = state.piece.mask & ~state.added.on(box) & ~(cut.piece.on(box) if cut else np.False_)
        taken.append(Change.of(plane, box, gone, np.zeros(gone.shape, np.int32)))
    for label, cut in cuts.items():
        if cut:
            box, mask = cut.piece
            current = plane.read(*box)[0]
            free = current == 0
            for other in states.keys() & set(np.unique(current[mask]).tolist()) - {label}:
                free |= states[other].piece.on(box) & ~states[other].added.on(box)
            put.append(Change.of(plane, box, mask & free & ~states[label].erased.on(box), np.full(mask.shape, label)))
    return [Change.joined(some) for some in (taken, put) if some]
