"""Random numbers, fields and textures."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
import skimage.data

from ...features.flow import pixel_grid, warp

Rng = np.random.Generator
Shape = tuple[int, ...]

# CC0 and public-domain pictures inside scikit-image's own package.
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")


def spread(rng: Rng, low: float, high: float) -> float:
    """A log-uniform number."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def maybe(rng: Rng, chance: float, low: float, high: float) -> float:
    """A uniform number with this chance, otherwise zero."""
    return float(rng.uniform(low, high) * (rng.random() < chance))


def sign(rng: Rng, positive: float = 0.5) -> int:
    return 1 if rng.random() < positive else -1


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    if sigma < 0.3:
        return image
    if sigma < 4:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    height, width = image.shape[:2]
    small = max(2, int(width * 2 / sigma)), max(2, int(height * 2 / sigma))
    return cv2.resize(blur(cv2.resize(image, small, interpolation=cv2.INTER_AREA), 1.9), (width, height))


def smooth(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    """Noise of about unit variance, with features `scale` pixels across."""
    scale = max(scale, 1.0)
    coarse = rng.standard_normal((int(shape[0] / scale) + 2, int(shape[1] / scale) + 2), dtype=np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def fractal(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    return (
        0.7 * smooth(rng, shape, scale) + 0.55 * smooth(rng, shape, scale / 2.3) + 0.4 * smooth(rng, shape, scale / 5)
    )


def wobble(rng: Rng, shape: Shape, scale: float, amount: float) -> np.ndarray:
    """A smooth field of displacements."""
    return np.dstack([smooth(rng, shape, scale), smooth(rng, shape, scale)]) * np.float32(amount)


@cache
def _photograph(name: str) -> np.ndarray:
    picture = getattr(skimage.data, name)().astype(np.float32) / 255
    return np.asarray(picture if picture.ndim == 3 else np.dstack([picture] * 3))


def photograph(rng: Rng, shape: Shape, zoom: float) -> np.ndarray:
    """A turned, mirrored piece of a colour photograph."""
    picture = _photograph(PHOTOGRAPHS[rng.integers(len(PHOTOGRAPHS))])
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1 / zoom)
    matrix[:, 2] = rng.uniform(100, 400, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, matrix, (shape[1], shape[0]), flags=flags, borderMode=cv2.BORDER_REFLECT)


def spots(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    return np.asarray(np.clip((smooth(rng, shape, scale) - rng.uniform(0.7, 1.8)) * 2.5, 0, 1))


def veins(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    return np.asarray(np.exp(-((smooth(rng, shape, scale) / rng.uniform(0.1, 0.35)) ** 2)))


def stripes(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    angle, grid = rng.uniform(0, np.pi), pixel_grid(shape)
    across = grid[..., 0] * float(np.cos(angle)) + grid[..., 1] * float(np.sin(angle))
    return np.asarray(np.sin(across * (3.0 / max(scale, 1.5)) + rng.uniform(1, 5) * smooth(rng, shape, 6 * scale)))


def fibres(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    grain = smooth(rng, (shape[0], max(2, int(shape[1] / rng.uniform(3, 10)))), scale)
    grain = cv2.resize(grain, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
    return warp(grain, pixel_grid(shape) + wobble(rng, shape, 25 * scale, 6 * scale))


def texture(rng: Rng, shape: Shape, scale: float) -> np.ndarray:
    """One of several kinds of texture, with zero mean and unit variance."""
    kind = rng.choice(7, p=(0.2, 0.32, 0.15, 0.08, 0.05, 0.1, 0.1))
    if kind == 6:
        field = photograph(rng, shape, max(0.5, scale / 5))[..., 1]
    else:
        field = (smooth, fractal, spots, veins, stripes, fibres)[kind](rng, shape, scale * (1, 2, 1, 3, 1, 1)[kind])
    return np.asarray((field - field.mean()) * (sign(rng) / (float(field.std()) + 0.02)))
