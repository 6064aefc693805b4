"""Texture, from a bank of oriented derivative-of-Gaussian filters."""

from __future__ import annotations

import cv2
import numpy as np

SCALES = (0.7, 1.6)
# The filters are steerable, so the energy at four orientations determines it at every other.
_ANGLES = np.arange(4) * np.pi / 4
_STEER = np.stack([np.cos(_ANGLES) ** 2, np.sin(2 * _ANGLES), np.sin(_ANGLES) ** 2], axis=1).astype(np.float32)


def texture(grey: np.ndarray) -> np.ndarray:
    """(8, rows, columns): the local log energy of each filter in a standardised grey window."""
    energies = []
    for sigma in SCALES:
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        products = cv2.GaussianBlur(cv2.merge([x * x, x * y, y * y]), (0, 0), 1 + sigma)
        energies.append(_STEER @ products.reshape(-1, 3).T)
    return np.asarray(0.5 * np.log(np.concatenate(energies) + 0.05).reshape(-1, *grey.shape))
