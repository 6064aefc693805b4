"""Stills set in simulated motion, and masks spoiled as trackers and cuts spoil them."""

from __future__ import annotations

import cv2
import numpy as np

from ...features.flow import pixel_grid, warp
from ...features.masks import signed_distance
from .noise import Rng, blur, fractal, maybe, smooth, spread, wobble
from .scene import Scene


def thickness(mask: np.ndarray) -> float:
    """Twice the area over the perimeter: a disc's radius, or a rod's width."""
    edge = mask.view(np.uint8) - cv2.erode(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return float(np.clip(2 * mask.sum() / (np.count_nonzero(edge) + 1), 2, len(mask) / 3))


def redrawn(rng: Rng, mask: np.ndarray) -> np.ndarray:
    """The outline as another user would put it: more generous or tighter, and smoother."""
    radius = thickness(mask)
    other = blur(signed_distance(mask), maybe(rng, 0.6, 0, 0.4) * radius) + rng.uniform(-0.15, 0.5) * radius > 0
    return other if other.sum() > 0.4 * mask.sum() else mask


def spoiled(rng: Rng, mask: np.ndarray, amount: float, others: np.ndarray) -> np.ndarray:
    """Shifted and dented by about `amount` of its thickness; at times cut short, or leaking into a neighbour."""
    radius, grid = thickness(mask), pixel_grid(mask.shape)
    signed = warp(signed_distance(mask), grid + rng.normal(0, 0.6 * amount * radius, 2).astype(np.float32))
    dents = (smooth if rng.random() < 0.6 else fractal)(rng, mask.shape, radius * spread(rng, 0.6, 3))
    rough = blur(signed, maybe(rng, 0.3, 0, amount) * radius) + amount * radius * (dents + rng.normal(0, 0.2)) > 0
    if rng.random() < amount:
        patch = smooth(rng, mask.shape, 1.5 * radius) > 0.7
        rough = rough & ~patch if rng.random() < 0.5 else rough | (patch & others & (signed > -radius))
    return rough if rough.sum() > 0.25 * mask.sum() else mask


def leak(rng: Rng, mask: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Some of what lies next to a mask: the near part of one of the labels `others`, or a lobe of background."""
    radius, signed = thickness(mask), signed_distance(mask)
    beside = others[(signed > -0.6 * radius) & (others != 0)]
    region = others == rng.choice(beside) if beside.size else smooth(rng, mask.shape, 2 * radius) > 0.8
    return np.asarray(blur((region | mask).astype(np.float32), radius / 4) > 0.4) & (
        signed > -radius * rng.uniform(0.3, 1.6)
    )


def moved(rng: Rng, scene: Scene, mask: np.ndarray, amount: float) -> tuple[np.ndarray, np.ndarray]:
    """The image and an object's mask on another frame. The object moves and changes apart from its surroundings."""
    shape, radius, grid = mask.shape, thickness(mask), pixel_grid(mask.shape)
    near = np.clip(blur(mask.astype(np.float32), radius * spread(rng, 0.03, 0.5)) * 2.5, 0, 1)[..., None]
    linear = rng.normal(0, 0.15 * amount, (2, 2)) + rng.normal(0, 0.3 * amount) * np.array([[0, 1], [-1, 0]])
    own = (grid - shape[0] / 2) @ linear.astype(np.float32) + rng.normal(0, 0.7 * amount * radius, 2).astype(np.float32)
    own += wobble(rng, shape, scale := radius * spread(rng, 0.6, 2.5), 0.45 * amount * scale)
    common = wobble(rng, shape, 3 * radius, maybe(rng, 0.6, 0, amount) * radius) + rng.normal(0, amount * radius / 2, 2)
    source = (grid + common + near * own).astype(np.float32)
    image = np.atleast_3d(warp(scene.image, source))
    contrast = float(image[::2, ::2].std())
    change = fractal(rng, shape, radius * spread(rng, 0.3, 2))[..., None] * (0.25 + near) * rng.uniform(0, 0.1 + amount)
    grain = rng.standard_normal(image.shape, dtype=np.float32) * maybe(rng, 0.7, 0, 0.3)
    return image + contrast * (change + grain), warp(mask.view(np.uint8), source).view(bool)
