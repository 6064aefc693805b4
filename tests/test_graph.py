from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fixseg import CutSettings
from napari_fixseg.features.plane import Plane
from napari_fixseg.features.prompt import Prompt
from napari_fixseg.features.window import Window
from napari_fixseg.fixation import graph
from napari_fixseg.fixation.energy import Grid


def energy(masks, edges, gain, point, weight):
    """The notes' Q(f), written out afresh, for a batch of masks."""
    total = -(masks * gain).sum((1, 2))
    for (row, col), (down, right) in product(np.ndindex(edges.shape), ((0, 1), (1, 0))):
        if row + down < len(edges) and col + right < len(edges):
            mean = (edges[row, col] + edges[row + down, col + right]) / 2
            far = max(1, np.hypot(row + down / 2 - point[0], col + right / 2 - point[1]))
            parted = masks[:, row, col] != masks[:, row + down, col + right]
            total = total + parted * weight * (np.exp(-5 * mean) if mean > 0 else 20) / far
    return total


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.sampled_from([0.1, 1, 10]))
def test_the_cut_has_the_least_energy_of_all_masks(seed, weight):
    rng = np.random.default_rng(seed)
    edges = (rng.random((6, 6)) * (rng.random((6, 6)) > 0.3)).astype(np.float32)
    gain, point = rng.normal(0, 2, (6, 6)), rng.integers(1, 5, 2)
    grid = Grid(Prompt(Plane(np.zeros((6, 6))), point[None].astype(float)), Window(0, 0, 6), 6)
    cost = grid.cost(edges, CutSettings())
    mask = graph.min_cut(grid.tie(np.zeros((6, 6), np.int8)), lambda p, q: weight * cost(p, q), gain)

    inner = (np.arange(2**16)[:, None] >> np.arange(16) & 1).astype(bool).reshape(-1, 4, 4)
    every = np.pad(inner, ((0, 0), (1, 1), (1, 1)))
    least = energy(every[every[:, point[0], point[1]]], edges, gain, point, weight).min()
    assert energy(mask[None], edges, gain, point, weight)[0] == pytest.approx(least, abs=1e-4)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1.0])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_bad_weights_never_reach_the_solver(weight):
    state = np.pad(np.zeros((4, 4), np.int8), 1, constant_values=graph.BACKGROUND)
    with pytest.raises(ValueError, match="not finite, or are negative"):
        graph.min_cut(state, lambda p, q: np.full(len(p), weight))
