"""Sample data that needs no download."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

LayerData = list[tuple[np.ndarray, dict[str, Any]]]


def nuclei_movie(frames: int = 24, size: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Simulated nuclei that drift, and their true labels. Halfway, nucleus 1 divides into the two highest ids."""
    rng = np.random.default_rng(3)
    grid = (np.indices((3, 3)).reshape(2, -1).T[[4, 0, 1, 2, 3, 5, 6, 7, 8]] + 0.7) * size / 3.4
    starts, steps = grid + rng.normal(0, size / 60, (9, 2)), rng.normal(0, 0.35, (9, 2))
    turns, levels = rng.uniform(0, np.pi, 9), rng.uniform(0.6, 1, 9)
    chromatin = 1 + 1.2 * ndimage.gaussian_filter(rng.normal(size=(9, size, size)), (0, 2, 2))
    rows, cols = np.indices((size, size))
    movie, labels = np.zeros((frames, size, size)), np.zeros((frames, size, size), np.int32)
    for frame in range(frames):
        for cell, (start, step, turn, level) in enumerate(zip(starts, steps, turns, levels, strict=True)):
            age = frame - frames // 2 if cell == 0 else -frames
            parts = [(cell + 1, 0.0, 18.0 + max(0, age + 4), 14.0)]  # id, offset along the long axis, two radii
            if age >= 0:
                parts = [(10 + side, (2 * side - 1) * (13 + 0.8 * age), 11.5, 12.5) for side in (0, 1)]
            for label, offset, long, short in parts:
                row, col = start + frame * step + offset * np.array([np.cos(turn), np.sin(turn)])
                along = (rows - row) * np.cos(turn) + (cols - col) * np.sin(turn)
                across = (cols - col) * np.cos(turn) - (rows - row) * np.sin(turn)
                inside = (along / long) ** 2 + (across / short) ** 2 < 1
                labels[frame][inside] = label
                movie[frame][inside] = level * np.roll(chromatin[cell], (round(row), round(col)), (0, 1))[inside]
    return rng.poisson(20 + 150 * ndimage.gaussian_filter(movie, (0, 1, 1))).astype(np.uint16), labels


def movie() -> LayerData:
    return [(nuclei_movie()[0], {"name": "dividing nuclei", "axis_labels": ("t", "y", "x")})]


def tissue() -> LayerData:
    """Stained colon glands, from inside scikit-image's package. There are no known copyright restrictions."""
    import skimage.data

    return [(skimage.data.immunohistochemistry(), {"name": "colon glands"})]
