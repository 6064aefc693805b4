"""The Tracks layer that shows where objects went and which divided."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Tracks

from ..features.masks import pieces_of
from .axes import Geometry, Position
from .companions import add, companion


def lineage_of(labels: Any, parents: dict[int, int]) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Rows of label, frame, row and column, and each daughter's parent."""
    rows = [
        (label, frame, *piece.centre)
        for frame in range(labels.shape[0])
        for label, piece in pieces_of(labels[frame]).items()
    ]
    present = {row[0] for row in rows}
    return np.array(rows), {label: [parent] for label, parent in parents.items() if {label, parent} <= present}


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
