"""The paper's augmentations: Gaussian blur, sized crops, rotations and horizontal flips."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .scenes.noise import Rng, spread

MOST_DEGREES = 10


class Frame(NamedTuple):
    """Float32 arrays, with their channels last."""

    image: np.ndarray
    flow: np.ndarray  # x, then y
    masks: np.ndarray


def augmented(rng: Rng, frame: Frame, shape: tuple[int, int], centre: np.ndarray, zoom: tuple[float, float]) -> Frame:
    """A crop of `shape` about an (x, y) centre, at a magnification within `zoom`. The flow's vectors turn with it."""
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-MOST_DEGREES, MOST_DEGREES), spread(rng, *zoom))[:, :2]
    turn[0] *= rng.choice([-1, 1])
    matrix = np.c_[turn, (np.array(shape[::-1]) - 1) / 2 - turn @ centre]

    def moved(array: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(array, 2, 0)
        return np.dstack([cv2.warpAffine(one, matrix, shape[::-1], borderMode=cv2.BORDER_REFLECT) for one in planes])

    image, flow, masks = map(moved, frame)
    if rng.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.2))
    return Frame(image, flow @ turn.T.astype(np.float32), masks)
