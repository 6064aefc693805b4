"""The mix of real and procedural scenes that the shipped networks learn from."""

from __future__ import annotations

import zlib
from pathlib import Path

import imageio.v3 as iio
import numpy as np

from . import procedural
from .noise import Rng, spread
from .scene import Scene, reframed, restyled, unit_range

REAL_SHARE = 0.48
VIEWS = 3
HELD_BACK = 10  # one image in so many is for checking, and is not trained on
WEIGHT_RANGE = (40, 4000)  # a set's weight grows with the root of its object count, between these counts


class Corpus:
    """Every `SET/images` and `SET/labels` under a folder."""

    def __init__(self, folder: Path) -> None:
        self.training: dict[str, list[Scene]] = {}
        self.held_back: dict[str, list[Scene]] = {}
        for images in sorted(folder.glob("*/images")):
            paths = sorted(images.iterdir(), key=lambda path: zlib.crc32(path.stem.encode()))
            scenes = [scene for scene in map(_read, paths) if scene.boxes]
            held = round(len(scenes) / HELD_BACK)
            self.held_back[images.parent.name], self.training[images.parent.name] = scenes[:held], scenes[held:]
        if not self.training:
            raise ValueError(f"{folder} holds no SET/images folder.")
        counts = [sum(len(scene.boxes) for scene in scenes) for scenes in self.training.values()]
        self.weights = np.clip(counts, *WEIGHT_RANGE) ** 0.5

    def real(self, rng: Rng) -> tuple[Scene, int]:
        """A varied view of a real scene, and an object in it."""
        scenes = list(self.training.values())[rng.choice(len(self.weights), p=self.weights / self.weights.sum())]
        scene = scenes[rng.integers(len(scenes))]
        label = scene.pick(rng)
        view = reframed(rng, scene, label, spread(rng, 0.7, 2.0), stretch=0.1)
        return (restyled(rng, view), label) if (view.labels == label).any() else self.real(rng)

    def objects(self, rng: Rng) -> list[tuple[Scene, int]]:
        """A few objects to learn from. A procedural scene serves several, to spread its cost."""
        if rng.random() < REAL_SHARE:
            return [self.real(rng) for _ in range(VIEWS)]
        scene = procedural.generate(rng)
        if not scene.boxes:
            return []
        zoom = spread(rng, 1, 3) if rng.random() < 0.12 else 1.0
        views = VIEWS + 2 * (len(scene.labels) >= procedural.FIELD - 1)
        return [(reframed(rng, scene, label, zoom), label) for label in [scene.pick(rng) for _ in range(views)]]


def _read(path: Path) -> Scene:
    labels = iio.imread(path.parent.with_name("labels") / f"{path.stem}.png")
    return Scene(unit_range(np.atleast_3d(iio.imread(path))[..., :3]), labels.astype(np.uint16))
