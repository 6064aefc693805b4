"""The finder's episodes on the user's own complete images."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from ..nets.finder import GIRTH, FinderNet
from .episodes import Episode, any_girth, as_it_is, empty_well, episode, toned
from .finder_lessons import Batch, finder_loss, finder_score
from .flows import target_of
from .scenes.noise import Rng, maybe
from .scenes.scene import MIN_AREA, Scene, camera

SIDE, EPISODES, SCORED = 112, 2, 6
PROMPTED, GUESSED, SPOILT, EMPTY = 0.25, 0.2, 0.3, 0.06  # shares of the episodes


def _another_day(rng: Rng, image: np.ndarray) -> np.ndarray:
    """As the same sample might look on the next image."""
    image = toned(rng, image)
    return camera(rng, image, maybe(rng, 0.5, 0.5, 1.3), 0.15) if rng.random() < SPOILT else image


class OwnEpisodes:
    def __init__(self, scenes: Sequence[Scene], rng: Rng) -> None:
        self.rng, self.targets = rng, [target_of(scene) for scene in scenes if scene.boxes]
        if not self.targets:
            raise ValueError(f"The complete images hold no object of {MIN_AREA} pixels or more, to learn to find.")
        self.girth = float(np.median(np.concatenate([target.girths for target in self.targets])))
        self.targets += [target_of(scene, usual_girth=self.girth) for scene in scenes if not scene.boxes]
        odds = np.sqrt([len(target.ids) + 4 for target in self.targets])
        self.odds = odds / odds.sum()
        self.scored = Batch.of([self._episode(varied=False) for _ in range(SCORED)])

    def _episode(self, varied: bool = True) -> Episode:
        rng = self.rng
        target = self.targets[rng.choice(len(self.odds), p=self.odds)]
        if not varied:
            return episode(rng, target, SIDE, as_it_is, False, GIRTH)
        if rng.random() < EMPTY:  # or an empty well of the plate would be filled with objects
            return empty_well(rng, SIDE)
        prompted = rng.random() < PROMPTED
        return episode(rng, target, SIDE, _another_day, prompted, any_girth(rng, prompted or rng.random() > GUESSED))

    def lessons(self, net: FinderNet) -> Callable[[], Tensor]:
        return lambda: finder_loss(net, Batch.of([self._episode() for _ in range(EPISODES)]))

    def score(self, net: FinderNet) -> float:
        return finder_score(net, [self.scored])
