"""The Tracks layer that shows where objects went and which divided."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Labels, Tracks

from ..features.masks import CroppedMask
from .axes import Geometry, Position, full_data
from .companions import add, companion
from .editing import Change
from .ledger import MOST_RUNS
from .state import remembered, viewer_of

Centre = tuple[float, ...]  # label, frame, row and column
Lineage = tuple[np.ndarray, dict[int, list[int]]]  # the centres, and each daughter's parent
WITNESSES = 32  # pixels of a frame, by which we can tell whether a run has been undone


def centres_of(frame: int, pieces: Mapping[int, CroppedMask]) -> list[Centre]:
    return [(label, frame, *piece.centre) for label, piece in pieces.items()]


def lineage_from(centres: Sequence[Centre], parents: Mapping[int, int]) -> Lineage:
    present = {centre[0] for centre in centres}
    return np.array(centres), {label: [parent] for label, parent in parents.items() if {label, parent} <= present}


def show_lineage(
    viewer: Any, geometry: Geometry, position: Position, rows: np.ndarray, graph: dict[int, list[int]]
) -> None:
    # napari takes a Tracks layer's first axis for time, and gives it at most four.
    if geometry.axes.frame_axis != geometry.dropped or len(geometry.shape) > 4:
        return
    index = geometry.overlay(np.empty((0,) * len(geometry.shape)), position).index(rows[:, 2], rows[:, 3])
    data = np.column_stack(np.broadcast_arrays(rows[:, 0], rows[:, 1], *index[1:]))
    if (layer := companion(viewer, geometry.image, "lineage")) is not None and layer.ndim == len(geometry.shape):
        layer.data = data
        layer.graph = graph
    else:
        layer = Tracks(data, graph=graph, name="lineage", blending="translucent", **geometry.transform(False))
        add(viewer, layer, geometry.image, "lineage")


@dataclass(frozen=True, eq=False)
class Run:
    geometry: Geometry
    position: Position
    before: Lineage
    after: Lineage
    index: tuple[np.ndarray, ...]  # of a few pixels that it changed
    old: np.ndarray
    new: np.ndarray

    @classmethod
    def of(
        cls, geometry: Geometry, position: Position, before: Lineage, after: Lineage, labels: Labels, change: Change
    ) -> Run:
        """Given a change that is about to be written."""
        step = -(-len(change.values) // WITNESSES)
        index = tuple(axis[::step].copy() for axis in change.index)
        return cls(geometry, position, before, after, index, full_data(labels)[index], change.values[::step].copy())


@dataclass
class _Runs:
    """napari announces no undo, but draws the layer again after one."""

    done: list[Run] = field(default_factory=list)
    undone: list[Run] = field(default_factory=list)

    def on_drawn(self, event: Any) -> None:
        data, last = full_data(event.source), None

        def holds(run: Run, values: np.ndarray) -> bool:
            return tuple(data.shape) == run.geometry.shape and np.array_equal(data[run.index], values)

        while self.done and holds(run := self.done[-1], run.old):
            self.undone.append(self.done.pop())
            last = run, run.before
        while self.undone and holds(run := self.undone[-1], run.new):
            self.done.append(self.undone.pop())
            last = run, run.after
        if last:
            self._show(*last)

    @staticmethod
    def _show(run: Run, lineage: Lineage) -> None:
        try:
            viewer = viewer_of(run.geometry.image)
        except ValueError:
            return
        if companion(viewer, run.geometry.image, "lineage") is not None and not run.geometry.outdated:
            show_lineage(viewer, run.geometry, run.position, *lineage)


def follow_undo(labels: Labels, run: Run) -> None:
    """Have the lineage layer go back when this run is undone, and forward when it is redone."""
    runs = remembered(labels, _Runs)
    runs.done, runs.undone = [*runs.done, run][-MOST_RUNS:], []
    labels.events.set_data.connect(runs.on_drawn)
