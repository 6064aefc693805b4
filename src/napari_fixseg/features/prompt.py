"""What is known about an object before it is cut, and what a network then makes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .plane import Plane
from .window import Window


def no_points() -> np.ndarray:
    return np.empty((0, 2))


@dataclass(frozen=True, eq=False)
class Prompt:
    """One object's points, each set (N, 2) in image pixels, and its surroundings."""

    image: Plane
    inside: np.ndarray
    outside: np.ndarray = field(default_factory=no_points)
    rivals: np.ndarray = field(default_factory=no_points)  # fixations of other objects
    finished: Plane | None = None  # labels that stay as they are
    redone: tuple[int, ...] = ()  # ids in `finished` that are being cut again, and so are no obstacle

    def taken(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray((labels != 0) & ~np.isin(labels, self.redone))


class Estimate(NamedTuple):
    """The log-odds that each cell of a window's grid belongs to an object."""

    window: Window
    logits: np.ndarray
