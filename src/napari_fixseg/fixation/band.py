"""Finishing a coarse outline at full resolution, by cuts in a narrow band round it."""

from __future__ import annotations

import cv2
import numpy as np

from ..features.colour import standardise
from ..features.edges import response
from ..features.masks import cells_of, parts_at
from ..settings import CutSettings
from .energy import Grid
from .graph import BACKGROUND, FREE, min_cut
from .sources import Fixed

ZOOM = 3  # from one level to the next, so that the band stays a few pixels wide
PULL = 0.05  # toward the coarser outline, against the cost of a cut where there is no edge


def finish(
    grid: Grid, mask: np.ndarray, logits: np.ndarray | None, source: Fixed | None, settings: CutSettings
) -> tuple[Grid, np.ndarray]:
    """The mask on the window's own pixels. `logits` place the coarse outline between cells."""
    while grid.size < grid.window.side:
        soft: np.ndarray = mask.astype(np.float32) * 2 - 1
        soft = cv2.GaussianBlur(soft, (0, 0), 0.6) if logits is None else soft * np.abs(np.tanh(logits / 2)).clip(0.02)
        size = min(grid.window.side, ZOOM * grid.size + grid.size // 2)
        grid, reach = Grid(grid.prompt, grid.window, size), int(np.ceil(size / grid.size))
        mask, logits = _recut(grid, cv2.resize(soft, (size, size)), reach, source, settings), None
    return grid, mask


def _recut(grid: Grid, soft: np.ndarray, reach: int, source: Fixed | None, settings: CutSettings) -> np.ndarray:
    mask = (soft > 0).view(np.uint8)
    state = mask.astype(np.int8) * 2 - 1
    reach = reach + 1 if source else reach // 2 + 1
    band = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)
    state[band] = FREE
    state[cells_of(grid.outside, state.shape)] = BACKGROUND
    if source:
        edges = source.edges(grid)
    else:  # the network saw no detail this fine, so the image's own steps place the outline
        edges = response(standardise(grid.patch), "step", 0.8)
        edges /= edges + 2 * edges[band].mean() + 1e-6 if band.any() else 1
    strength = np.where(grid.barred, np.float32(1), edges).ravel()

    def cost(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-settings.edge_gain * (strength[p] + strength[q]) / 2))

    return parts_at(min_cut(grid.tie(state), cost, soft * (PULL if source else 8 * PULL)), grid.inside)
