"""The endless mix of episodes that the shipped finder learns from."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

import cv2
import numpy as np
import torch
from torch.utils.data import IterableDataset

from .episodes import Episode, Restyle, any_girth, empty_well, episode, toned, with_strangers
from .finder_lessons import Batch
from .flows import Target, target_of
from .scenes import populations
from .scenes.corpus import Corpus
from .scenes.layouts import nearest_label
from .scenes.noise import Rng, blur, maybe, sign, smooth, spread
from .scenes.scene import Scene, restyled

SIDE = 160
REAL_SHARE, UNPROMPTED, STRANGERS, REDRAWN, EMPTY = 0.5, 0.25, 0.1, 0.25, 0.015
USES, POOL = 12, 150  # episodes from each procedural scene, and how many scenes are at hand
SPARSE = "photos", "neurons"  # sets whose background holds objects that have no label


def _redrawn(rng: Rng, scene: Scene) -> Scene:
    """The outlines as another user would put them, more generous or tighter. Only examples can tell."""
    sides = [min(rows.stop - rows.start, cols.stop - cols.start) for rows, cols in scene.boxes.values()]
    labels, width = scene.labels, max(1, float(np.median(sides)) * rng.uniform(0.04, 0.13))
    if rng.random() < 0.5:
        nearest, distance = nearest_label(labels)
        return Scene(scene.image, nearest * (distance <= width))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(width) + 1,) * 2)
    tight = Scene(scene.image, labels * (cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, kernel) == 0))
    return tight if np.count_nonzero(tight.labels) > 0.55 * np.count_nonzero(labels) and tight.boxes else scene


def procedural_targets(rng: Rng) -> list[Target]:
    return [
        target_of(_redrawn(rng, scene), obvious=False) if rng.random() < REDRAWN else target_of(scene, obvious)
        for scene, obvious in populations.generate(rng)
    ]


def _real_targets(scene: Scene) -> list[Target]:
    """Now and then redrawn too, or the network would recall each set's manner and ignore the examples'."""
    rng = np.random.default_rng(np.count_nonzero(scene.labels))
    return [target_of(scene), *([target_of(_redrawn(rng, scene), obvious=False)] if rng.random() < REDRAWN else [])]


def _toned(rng: Rng, image: np.ndarray) -> np.ndarray:
    return toned(rng, image) * sign(rng, 0.9)


def _reimaged(rng: Rng, image: np.ndarray) -> np.ndarray:
    """Real objects under other optics, stains and cameras."""
    choice = rng.random()
    if image.shape[2] == 3 and choice < 0.6:
        image = cv2.transform(image, np.eye(3) + rng.normal(0, 0.15, (3, 3)))
    elif image.shape[2] == 1 and choice < 0.15:
        path = blur(np.sqrt(np.maximum(image[..., 0], 0) + 0.02), 0.6)
        if choice < 0.08:  # as in phase contrast
            seen = rng.uniform(0.6, 1) * blur(path, spread(rng, 1.5, 8)) - path
        else:  # as in DIC
            seen = cv2.Sobel(path, -1, 1, 0) / 4 + maybe(rng, 0.5, -0.3, 0.3) * path
        image = (0.5 + seen / (8 * float(seen.std()) + 1e-6))[..., None]
    image = image * np.exp(maybe(rng, 0.4, 0.05, 0.3) * smooth(rng, image.shape[:2], spread(rng, 15, 80)))[..., None]
    return restyled(rng, Scene(image, image[..., 0])).image


class Curriculum(IterableDataset[Batch]):
    def __init__(self, corpus: Corpus, episodes: int, workers: int) -> None:
        """A batch has this many `episodes`."""
        sets = {name: scenes for name, scenes in corpus.training.items() if name not in SPARSE}
        weights = np.array(
            [weight for name, weight in zip(corpus.training, corpus.weights, strict=True) if name in sets]
        )
        self.odds, self.episodes = weights / weights.sum(), episodes
        with ProcessPoolExecutor(max(1, workers)) as pool:
            waiting = [pool.map(_real_targets, scenes) for scenes in sets.values()]
            self.real = [list(chain.from_iterable(targets)) for targets in waiting]
        # Crowded images are drawn more often, but not in proportion.
        counts = [np.sqrt([len(target.ids) for target in targets]) for targets in self.real]
        self.image_odds = [some / some.sum() for some in counts]

    def __iter__(self) -> Iterator[Batch]:
        cv2.setNumThreads(0)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))  # which differs from worker to worker
        pool: deque[Target] = deque(maxlen=POOL)

        def draw(prompted: bool) -> tuple[Episode, int]:
            target, restyle, source = self._real(rng) if rng.random() < REAL_SHARE else procedural()
            prompted = prompted or not target.obvious
            return episode(rng, target, SIDE, restyle, prompted, any_girth(rng, prompted)), source

        def procedural() -> tuple[Target, Restyle, int]:
            if len(pool) < POOL // 10 or rng.random() < 1 / USES:
                pool.extend(procedural_targets(rng))
            target = pool[rng.integers(len(pool))]
            return target, _toned, id(target)

        def one() -> Episode:
            if rng.random() < EMPTY:
                return empty_well(rng, SIDE)
            prompted = rng.random() > UNPROMPTED
            ours, source = draw(prompted)
            if prompted and rng.random() < STRANGERS:
                theirs, other = draw(True)
                if other != source and max(ours.cover.mean(), theirs.cover.mean()) < 0.5:
                    return with_strangers(rng, ours, theirs)
            return ours

        while True:
            yield Batch.of([one() for _ in range(self.episodes)])

    def _real(self, rng: Rng) -> tuple[Target, Restyle, int]:
        source = int(rng.choice(len(self.odds), p=self.odds))
        targets = self.real[source]
        return targets[rng.choice(len(targets), p=self.image_odds[source])], _reimaged, source
