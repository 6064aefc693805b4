"""Perimeters and surface areas by Crofton's formula.

A boundary's size follows from how often lines of each direction cross it. That is a sum over pixels, so it needs no
contours, adds up across tiles, and holds for pixels of any shape.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.optimize import nnls

from ..arrays.grid import Box

LONGEST_STEP = 16  # pixels
SLOPES = np.tan(np.pi / 8 * np.array([1, 2, 3]))


def _steps(basis: np.ndarray) -> np.ndarray:
    """From a pixel to its neighbours, one of each opposite pair. In a plane they fan out evenly in real space."""
    if len(basis) == 3:
        return np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
    height, width = np.linalg.norm(basis, axis=0)
    slopes = (SLOPES * height / width).clip(1 / LONGEST_STEP, LONGEST_STEP)
    slanted = {(max(1, round(1 / slope)), sign * max(1, round(slope))) for slope in slopes for sign in (-1, 1)}
    return np.array([(0, 1), (1, 0), *sorted(slanted)])


def _normals(dimensions: int, count: int = 2000) -> np.ndarray:
    """Spread evenly over half a circle or half a sphere."""
    share = (np.arange(count) + 0.5) / count
    if dimensions == 2:
        return np.column_stack([np.cos(np.pi * share), np.sin(np.pi * share)])
    turn, radius = np.pi * (3 - 5**0.5) * np.arange(count), np.sqrt(1 - share**2)
    return np.column_stack([share, radius * np.cos(turn), radius * np.sin(turn)])


class Boundary:
    """How much boundary each pixel has, on a grid whose steps in real space are the columns of `basis`."""

    def __init__(self, basis: np.ndarray) -> None:
        steps = _steps(basis)
        # With these weights a flat boundary measures nearly right in every direction, and right on average.
        crossings = np.abs(_normals(len(basis)) @ basis @ steps.T) / abs(np.linalg.det(basis))
        weights = nnls(crossings, np.ones(len(crossings)))[0]
        weights /= (crossings @ weights).mean()
        # A line enters an object as often as it leaves, so only the exits are counted, twice. Each step has a bit.
        self.sizes = (np.arange(2 ** len(steps))[:, None] >> np.arange(len(steps)) & 1) @ (2 * weights)
        self.steps = np.pad(steps, ((0, 0), (1, 0)))  # none in time
        self.before, self.after = -self.steps.min(0).clip(max=0), self.steps.max(0)

    def exits(self, padded: np.ndarray, region: Box) -> np.ndarray:
        """Each pixel's index into `sizes`. `padded` has margins of `before` and `after` round the region."""
        own = padded[region]
        code = np.zeros(own.shape, np.min_scalar_type(len(self.sizes) - 1))
        for step in self.steps[::-1]:
            there = tuple(slice(side.start + by, side.stop + by) for side, by in zip(region, step, strict=True))
            code += code
            code += (own != padded[there]).view(np.uint8)
        return code
