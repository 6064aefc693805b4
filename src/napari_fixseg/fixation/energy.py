"""One object's problem on a window's grid: what is tied, and what it costs to cut between two cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..features.masks import cells_of
from ..features.prompt import Prompt
from ..features.window import Patch, Window
from ..settings import CutSettings
from .graph import BACKGROUND, OBJECT, PairCost

SIZE = 96  # the most cells along a side; a smaller window is cut on its own pixels


@dataclass(frozen=True, eq=False)
class Grid:
    prompt: Prompt
    window: Window
    size: int

    @classmethod
    def over(cls, prompt: Prompt, window: Window) -> Grid:
        return cls(prompt, window, min(window.side, SIZE))

    @cached_property
    def patch(self) -> Patch:
        return self.window.sample(self.prompt.image, self.size)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.window.to_grid(self.prompt.inside, self.size)

    @cached_property
    def outside(self) -> np.ndarray:
        """Background points and the fixations of other objects, unless they share a cell with one of ours."""
        points = self.window.to_grid(np.vstack([self.prompt.outside, self.prompt.rivals]), self.size)
        cells = np.column_stack(cells_of(points, (self.size, self.size)))
        return np.asarray(cells[(cells[:, None] != np.rint(self.inside)).any(2).all(1)])

    @cached_property
    def barred(self) -> np.ndarray:
        """Past the image, not finite, or in a finished object."""
        prompt, barred = self.prompt, ~self.patch.valid
        if prompt.finished:
            barred |= self.window.cover(prompt.finished, self.size, prompt.taken) > 0.5
        return barred

    def tie(self, state: np.ndarray) -> np.ndarray:
        """Tie the points, the barred cells and the window's border in `state`, and return it."""
        state[self.barred] = BACKGROUND
        state[cells_of(self.inside, state.shape)] = OBJECT
        state[[0, -1]] = state[:, [0, -1]] = BACKGROUND
        return state

    def cost(self, edges: np.ndarray, settings: CutSettings) -> PairCost:
        """W times V. Ending at the image's border or at a neighbour is as good as ending on a fair edge."""
        strength = np.where(self.barred, np.float32(1), edges).ravel()

        def pair_cost(p: np.ndarray, q: np.ndarray) -> np.ndarray:
            mean = (strength[p] + strength[q]) / 2
            rows, cols = (p // self.size + q // self.size) / 2, (p % self.size + q % self.size) / 2
            nearest = np.full(len(p), np.inf)
            for row, col in self.inside:
                np.minimum(nearest, (rows - row) ** 2 + (cols - col) ** 2, out=nearest)
            crossing = np.where(mean > 0, np.exp(-settings.edge_gain * mean), settings.gap_cost)
            return np.asarray(crossing / np.sqrt(np.maximum(nearest, 1)))

        return pair_cost
