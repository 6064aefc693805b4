"""A Ledger as plain arrays, for a project. Undo does not outlast the viewer, so only the present is kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ..features.masks import CroppedMask, masks_of
from ..features.plane import Stack
from ..features.window import Window
from ..timelapse.tracks import Row, as_rows, as_table
from .axes import Geometry, Position
from .ledger import History, Ledger, State

Tables = Mapping[tuple[int, ...], pd.DataFrame]
Masks = set[tuple[int, int, int]]  # frame, label, checksum
FRAMES_COMPARED = 16


def copied(ledger: Ledger, geometry: Geometry) -> Ledger:
    """A copy that another thread may read, without what was noted while the axes had other roles."""

    def current(parts: Mapping[Position, Any]) -> list[tuple[Position, Any]]:
        return [
            (position, part)
            for position, part in list(parts.items())
            if part and [axis for axis, index in position if index < geometry.data.shape[axis]] == geometry.leading
        ]

    def fits(rows: list[Row]) -> bool:
        return not rows or max(rows).frame < geometry.data.shape[geometry.axes.frame_axis]

    return Ledger(
        {
            at: {i: replace(h, states=h.states.copy()) for i, h in own.copy().items()}
            for at, own in current(ledger.objects)
        },
        {at: own.copy() for at, own in current(ledger.computed)},
        {at: own.copy() for at, own in current(ledger.runs) if at == geometry.at_frame(at, 0) and fits(own[-1])},
    )


def _indices(position: Position) -> tuple[int, ...]:
    return tuple(index for _, index in position)


def pack(ledger: Ledger, geometry: Geometry, labels: Any) -> tuple[Tables, dict[str, np.ndarray]]:
    """Each stack's table, and the rest as arrays."""
    objects, boxes, masks, edges = [], [], [np.empty(0, np.uint8)], [np.empty(0, np.uint8)]
    for position, histories in ledger.objects.items():
        for label, history in histories.items():
            state, cut = history.now(geometry.overlay(labels, position), label), history.cut
            window = (cut.window.top, cut.window.left, cut.window.side, len(cut.edges)) if cut else (0, 0, 0, 0)
            objects.append((*_indices(position), label, *(state.inputs or (-1, -1)), *window))
            boxes.append([(box[0].start, box[1].start, *mask.shape) for box, mask in state[:3]])
            masks += [np.packbits(piece.mask) for piece in state[:3]]
            edges += [np.rint(255 * cut.edges.clip(0, 1)).astype(np.uint8).ravel()] if cut else []
    computed = [(*_indices(position), *mask) for position, own in ledger.computed.items() for mask in own]
    tables = {
        _indices(position): as_table(_standing(runs, cache(partial(_masks_on, geometry.stack(position, labels)))))
        for position, runs in ledger.runs.items()
    }
    return tables, {
        "objects": np.array(objects, np.int64),
        "boxes": np.array(boxes, np.int64),
        "masks": np.concatenate(masks),
        "edges": np.concatenate(edges),
        "computed": np.array(sorted(computed), np.int64),
    }


def _masks_on(stack: Stack, frame: int) -> Masks:
    return {(frame, label, piece.checksum) for label, piece in masks_of(stack[frame].read()[0]).items()}


def _standing(runs: Sequence[list[Row]], masks_on: Callable[[int], Masks]) -> list[Row]:
    """The run that undo has left, as `Ledger.rows` finds it, but from a few of the frames in which runs differ."""
    best: list[Row] = []
    best_masks = None
    for rows in reversed(runs):
        masks = {(row.frame, row.label, row.checksum) for row in rows if row.checksum}
        if best_masks is not None:
            frames = sorted({frame for frame, _, _ in masks ^ best_masks})
            seen = set(frames[:: len(frames) // FRAMES_COMPARED + 1])
            found = {mask for frame in seen for mask in masks_on(frame)}
            misfits = [len({mask for mask in some if mask[0] in seen} ^ found) for some in (masks, best_masks)]
            if misfits[0] >= misfits[1]:
                continue
        best, best_masks = rows, masks
    return best


def unpack(tables: Tables, arrays: Mapping[str, np.ndarray], geometry: Geometry, ledger: Ledger) -> None:
    """Fill an empty Ledger with what `pack` gave, or with tables alone."""

    def position(indices: Sequence[int]) -> Position:
        return tuple(zip(geometry.leading, indices, strict=True))

    for stack, table in tables.items():
        ledger.record(geometry, position(stack), as_rows(table))
    if "computed" not in arrays:
        return
    for *indices, label, checksum in arrays["computed"].tolist():
        ledger.computed[position(indices)].add((label, checksum))
    masks, edges = arrays["masks"], arrays["edges"]
    for row, boxes in zip(arrays["objects"].tolist(), arrays["boxes"].tolist(), strict=True):
        from ..fixation.objects import Cut  # here, since it is slow to import

        *indices, label, points, context, top, left, side, size = row
        pieces = []
        for first_row, first_col, height, width in boxes:
            bits, masks = np.split(masks, [-(-height * width // 8)])
            box = slice(first_row, first_row + height), slice(first_col, first_col + width)
            pieces.append(CroppedMask(box, np.unpackbits(bits, count=height * width).reshape(height, width).view(bool)))
        piece, added, erased = pieces
        history = History.begin(State(piece, added, erased, None if points < 0 else (points, context)))
        if size:
            grid, edges = np.split(edges, [size * size])
            history.cut = Cut(piece, Window(top, left, side), grid.reshape(size, size) / np.float32(255))
        ledger.objects[position(indices)][label] = history
