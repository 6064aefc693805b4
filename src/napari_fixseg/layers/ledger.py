"""What the plugin wrote into a Labels layer, so that the user's brush can be told from it.

Undo changes pixels without a word. So each state that we met or made is kept, and the layer is read as the nearest
of them plus the user's edits.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..features.masks import CroppedMask
from ..features.plane import Plane
from ..features.window import Box, Window, corners, union
from .axes import Geometry, Position

if TYPE_CHECKING:
    from ..fixation.objects import Cut
    from ..timelapse.tracks import Row

MOST_STATES = 200  # two for each of napari's 100 undo steps
MOST_RUNS = 20
MOST_REMOVED = 200  # objects; one that undo brings back from before those counts as the user's


class State(NamedTuple):
    """One object on one plane."""

    piece: CroppedMask
    added: CroppedMask  # by the user's brush
    erased: CroppedMask
    inputs: tuple[int, int] | None = None  # checksums of the points that it was cut from, and of all else

    @classmethod
    def plain(cls, piece: CroppedMask, users: bool) -> State:
        nothing = CroppedMask.tight(piece.box, np.zeros_like(piece.mask))
        return cls(piece, piece if users else nothing, nothing)


@dataclass
class History:
    states: deque[State]
    cut: Cut | None = None  # the latest, for its edge map
    painted: CroppedMask | None = None  # with this label, by the user, since we last wrote it

    @classmethod
    def begin(cls, state: State) -> History:
        return cls(deque([state], MOST_STATES))

    def now(self, plane: Plane, label: int, *boxes: Box) -> State:
        """The object as it stands, looked for round its earlier states and in `boxes`."""
        known = [state.piece.box for state in self.states if state.piece.area] or [self.states[-1].piece.box]
        known += [self.cut.window.box] if self.cut else []  # for strokes that reach out of the object
        box = Window.around(corners(union(*known, *boxes)), margin=2).clipped(plane.shape)
        assert box is not None
        mask = plane.read(*box)[0] == label
        base = min(reversed(self.states), key=lambda state: np.count_nonzero(state.piece.on(box) != mask))
        was = base.piece.on(box)
        painted = self.painted.on(box) if self.painted else np.False_
        added, erased = mask & (base.added.on(box) | painted | ~was), ~mask & (base.erased.on(box) | was)
        return State(
            CroppedMask.tight(box, mask), CroppedMask.tight(box, added), CroppedMask.tight(box, erased), base.inputs
        )


@dataclass
class Ledger:
    objects: dict[Position, dict[int, History]] = field(default_factory=lambda: defaultdict(dict))
    # On each plane, the label and checksum of every mask that the guided network has drawn.
    computed: dict[Position, set[tuple[int, int]]] = field(default_factory=lambda: defaultdict(set))
    # For each stack, by its first frame: the rows before and after each run of propagation.
    runs: dict[Position, deque[list[Row]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=2 * MOST_RUNS))
    )
    removed: deque[tuple[Position, int]] = field(default_factory=deque)

    def note_removed(self, position: Position, label: int) -> None:
        """And forget the one that was removed longest ago, so that memory does not grow with the clicks."""
        self.removed.append((position, label))
        if len(self.removed) > MOST_REMOVED and (oldest := self.removed.popleft()) not in self.removed:
            history = self.objects[oldest[0]].get(oldest[1])
            if history and not history.states[-1].piece.area:
                del self.objects[oldest[0]][oldest[1]]

    def rows(self, stack: Position, found: Mapping[tuple[int, int], int]) -> list[Row]:
        """The rows that best explain the masks `found`, given as checksums by frame and label."""

        def misfit(rows: list[Row]) -> int:
            return len({((row.frame, row.label), row.checksum) for row in rows if row.checksum} ^ found.items())

        return min(reversed(self.runs.get(stack, [])), key=misfit, default=[])

    def record(self, geometry: Geometry, stack: Position, rows: list[Row]) -> None:
        """Note the rows of a stack as they stand."""
        self.runs[stack].append(rows)
        for row in rows:
            if not row.keyframe:
                position = geometry.at_frame(stack, row.frame)
                self.computed[position].add((row.label, row.checksum))
                self.objects.get(position, {}).pop(row.label, None)  # whatever we once cut there is gone
