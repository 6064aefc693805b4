"""A labelled picture, and the random changes that make many out of one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from ...features.plane import Plane
from ...features.window import Box, corners
from . import looks
from .noise import Rng, blur, maybe, smooth, spread, texture

IGNORE = 65535  # pixels that count for neither side
MIN_AREA = 16


@dataclass(frozen=True, eq=False)
class Scene:
    image: np.ndarray  # (rows, columns, channels) float32, about 0 to 1
    labels: np.ndarray  # uint16

    @property
    def plane(self) -> Plane:
        return Plane(self.image, channel_axis=2)

    @cached_property
    def boxes(self) -> dict[int, Box]:
        """The objects that are large enough to learn from."""
        boxes = enumerate(ndimage.find_objects(self.labels * (self.labels != IGNORE)), 1)
        return {i: box for i, box in boxes if box and np.count_nonzero(self.labels[box] == i) >= MIN_AREA}

    def pick(self, rng: Rng) -> int:
        """An object, with the odds tilted toward large ones and away from scraps at the border."""
        sides = np.array([[rows.stop - rows.start, cols.stop - cols.start] for rows, cols in self.boxes.values()])
        odds = np.minimum(sides.min(1), 150.0)
        return int(rng.choice(list(self.boxes), p=odds / odds.sum()))


def unit_range(image: np.ndarray) -> np.ndarray:
    """A (rows, columns, channels) image with each channel from about 0 to 1. NaN stays."""
    image = np.where(np.isfinite(image), image, np.nan)
    low, high = np.nanpercentile(image[::2, ::2], (0.05, 99.95), axis=(0, 1))
    return np.asarray((image - low) / np.where(high > low, high - low, 1), np.float32)


def camera(rng: Rng, picture: np.ndarray, softness: float, noisiest: float) -> np.ndarray:
    """Blur, uneven light, noise and saturation."""
    shape, contrast = picture.shape[:2], float(picture[::3, ::3].std()) + 0.02
    picture = np.atleast_3d(blur(picture, softness))
    picture = picture * np.exp(maybe(rng, 0.5, 0.02, 0.15) * smooth(rng, shape, max(shape) / 1.5))[..., None]
    grain = np.atleast_3d(blur(rng.standard_normal(picture.shape, dtype=np.float32), maybe(rng, 0.4, 0.5, 1.1)))
    grain *= contrast * spread(rng, 0.02, 2 * noisiest) / float(grain[::3, ::3].std())
    if rng.random() < 0.5:
        grain *= np.sqrt(np.maximum(picture, 0.01) / (abs(float(picture[::3, ::3].mean())) + 0.1))
    picture = picture + grain
    if rng.random() < 0.15:
        picture = np.clip(picture, *np.percentile(picture[::3, ::3], (rng.uniform(0, 20), rng.uniform(92, 100))))
    return picture.astype(np.float32)


def reframed(rng: Rng, scene: Scene, label: int, zoom: float = 1.0, stretch: float = 0.0) -> Scene:
    """The surroundings of one object, mirrored and turned, in a frame of random size.

    The frame often goes past the picture, which is then reflected: otherwise its size would betray the objects'.
    """
    low, high = corners(scene.boxes[label])[:, ::-1]
    zoom = min(zoom, max(1.0, 400 / (high - low + 1).max()))
    upright = rng.random() < 0.5 or not stretch
    turn = rng.integers(4) * np.pi / 2 if upright else rng.uniform(0, 2 * np.pi)
    linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]).round(9)
    linear = linear * (rng.choice([-1, 1]), 1) * zoom * np.exp(rng.normal(0, stretch, 2))
    centre, half = linear @ (low + high) / 2, np.abs(linear) @ (high - low) / 2
    first, last = (centre + way * (half + 4 + 360 * rng.random(2) ** 1.2) for way in (-1, 1))
    if upright and rng.random() < 0.4:
        corner = linear @ (np.array(scene.labels.shape[::-1]) - 1)
        first, last = np.maximum(first, np.minimum(corner, 0)), np.minimum(last, np.maximum(corner, 0))
    matrix, size = np.column_stack([linear, -first.round()]), (last - first + 1).astype(int).tolist()
    image = cv2.warpAffine(scene.image, matrix, size, borderMode=cv2.BORDER_REFLECT)
    labels = cv2.warpAffine(scene.labels, matrix, size, flags=cv2.INTER_NEAREST, borderValue=(0,))
    edge = np.concatenate([scene.labels[[0, -1]].ravel(), scene.labels[:, [0, -1]].ravel()])
    if label in edge:  # its reflection continues it
        reflected = cv2.warpAffine(scene.labels, matrix, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
        labels[(reflected == label) & (labels == 0)] = IGNORE
    return Scene(np.atleast_3d(image), labels)


def restyled(rng: Rng, scene: Scene) -> Scene:
    """A real picture as another instrument or stain might have shown it."""
    image = np.maximum(scene.image, 0) ** spread(rng, 0.65, 1.5)
    choice = rng.random()
    if image.shape[2] > 1:
        image = image.mean(2, keepdims=True) if choice < 0.15 else image * rng.uniform(0.7, 1.3, image.shape[2])
    elif choice < 0.12 and np.median(image[::4, ::4]) < 0.2:
        image = looks.stain(rng, 1.5 * np.minimum(image[..., 0], 1) ** 0.7, 10)
    elif choice > 0.88:
        image = image + texture(rng, image.shape[:2], spread(rng, 2, 30))[..., None] * spread(rng, 0.01, 0.06)
    if rng.random() < 0.2:
        image = 1 - image
    if rng.random() < 0.5:
        image = camera(rng, image.astype(np.float32), maybe(rng, 0.4, 0.5, 1.5), 0.25)
    return Scene(image.astype(np.float32), scene.labels)
