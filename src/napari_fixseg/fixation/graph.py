"""Minimum cuts on a grid of pixels."""

from __future__ import annotations

from collections.abc import Callable

import maxflow
import numpy as np

BACKGROUND, FREE, OBJECT = -1, 0, 1
# PyMaxflow holds the interpreter while it solves, so a graph stays small enough for the viewer not to notice.
MOST_NODES = 30_000

PairCost = Callable[[np.ndarray, np.ndarray], np.ndarray]


def min_cut(state: np.ndarray, cost: PairCost, gain: np.ndarray | None = None) -> np.ndarray:
    """The mask with the least `cost` along its outline less the `gain` of its pixels.

    Parameters
    ----------
    state : (rows, columns) int8
        Each pixel is FREE, or tied to the OBJECT or the BACKGROUND. The outermost pixels must be tied.
    cost : callable
        The cost of parting neighbours, given two arrays of their flat indices.
    gain : (rows, columns), optional
        What each pixel saves by being in the object. A band of more than MOST_NODES pixels is solved in
        stretches, each of which sees the others on the side that their gain prefers.
    """
    mask = state == OBJECT
    free = np.flatnonzero(state == FREE)
    if gain is not None:
        mask.flat[free] = gain.flat[free] > 0
    for start in range(0, len(free), MOST_NODES):
        nodes = free[start : start + MOST_NODES]
        mask.flat[nodes] = _solve(nodes, mask, cost, np.zeros(len(nodes)) if gain is None else gain.ravel()[nodes])
    return np.asarray(mask)


def _solve(nodes: np.ndarray, mask: np.ndarray, cost: PairCost, gain: np.ndarray) -> np.ndarray:
    count, width = len(nodes), mask.shape[1]
    own = np.tile(np.arange(count), 4)
    beside = (nodes + np.array([[1], [width], [-1], [-width]])).ravel()
    other = np.minimum(np.searchsorted(nodes, beside), count - 1)
    linked = nodes[other] == beside
    weights = cost(nodes[own], beside).astype(np.float64)
    # A tied neighbour is folded into the pixel's own term, so no weight has to stand for infinity.
    gain = gain + (np.where(mask.ravel()[beside], weights, -weights) * ~linked).reshape(4, count).sum(0)
    if not (np.isfinite(gain).all() and (weights >= 0).all()):  # PyMaxflow would hang
        raise ValueError("The cut's weights are not finite, or are negative: check the image and the edge map.")
    linked[2 * count :] = False  # each pair once
    graph = maxflow.GraphFloat(count, 2 * count)
    ids = graph.add_nodes(count)
    if linked.any():
        graph.add_edges(own[linked], other[linked], weights[linked], weights[linked])
    graph.add_grid_tedges(ids, np.maximum(-gain, 0), np.maximum(gain, 0))
    graph.maxflow()
    return np.asarray(graph.get_grid_segments(ids))


def outline(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of each pair of neighbours that the mask parts. It must not touch the grid's border."""
    inside = np.flatnonzero(mask)
    beside = (inside + np.array([[1], [mask.shape[1]], [-1], [-mask.shape[1]]])).ravel()
    parted = ~mask.ravel()[beside]
    return np.tile(inside, 4)[parted], beside[parted]
