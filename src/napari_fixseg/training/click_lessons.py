"""Training the click networks with a simulated user, who corrects what they get wrong."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from torch import Tensor

from ..features.masks import iou
from ..features.plane import Plane
from ..features.polar import OFFSETS, Polar
from ..features.prompt import Estimate, Prompt
from ..features.window import Box, Window, bounds, corners
from ..nets.clicks import SIZE, ClickNet, badly_framed, frame, reframe
from .fit import mask_loss
from .scenes.noise import Rng, spread
from .scenes.scene import IGNORE, Scene

Objects = Callable[[Rng], list[tuple[Scene, int]]]

MOST_CLICKS = 5
GOOD_ENOUGH = 0.92  # IoU at which the user stops correcting
_CELL_AREAS = (OFFSETS**2).sum(0)


def point_in(region: np.ndarray, rng: Rng, depth: float = 0.5) -> tuple[float, np.ndarray]:
    """A region's greatest depth, and a random point that is at least the share `depth` as deep."""
    box = bounds(region)
    if box is None:
        return 0.0, np.zeros(2)
    deep = cv2.distanceTransform(np.pad(region[box], 1).view(np.uint8), cv2.DIST_L2, 5)
    places = np.flatnonzero(deep >= max(depth * deep.max(), 0.5))
    point = np.array(divmod(places[rng.integers(len(places))], deep.shape[1]), float)
    return float(deep.max()), point + (box[0].start - 1, box[1].start - 1)


@dataclass(frozen=True, eq=False)
class Episode:
    """One object, and the points that the user has put on it so far."""

    scene: Scene
    label: int
    prompt: Prompt

    @classmethod
    def begin(cls, scene: Scene, label: int, rng: Rng, depth: float = 0.5) -> Episode:
        return cls(scene, label, Prompt(scene.plane, point_in(scene.labels == label, rng, depth)[1][None]))

    @cached_property
    def corners(self) -> np.ndarray:
        return corners(bounds(self.scene.labels == self.label) or (slice(0, 1), slice(0, 1)))

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """The object, and the pixels that count, as two channels."""
        return np.concatenate([labels == self.label, labels != IGNORE])

    def _box(self, estimate: Estimate) -> Box:
        own = estimate.window.span(np.ones((1, 1), bool))
        box = Window.around(np.vstack([own, self.corners]), margin=1).clipped(self.scene.labels.shape)
        assert box is not None
        return box

    def judge(self, estimate: Estimate) -> tuple[float, np.ndarray, np.ndarray]:
        """The IoU, and the missed and extra pixels."""
        box = self._box(estimate)
        target, counts = self.truth(self.scene.labels[box][None])
        mask = (estimate.window.paste(estimate.logits, box, fill=-9.0) > 0) & counts
        return iou(mask, target), target & ~mask, mask & ~target

    def corrected(self, estimate: Estimate, rng: Rng) -> Episode | None:
        """The episode with a point in the deepest error, unless the user is content."""
        score, missed, extra = self.judge(estimate)
        if score >= GOOD_ENOUGH:
            return None
        (short, add), (over, remove) = point_in(missed, rng), point_in(extra, rng)
        corner, prompt = [side.start for side in self._box(estimate)], self.prompt
        if short >= over:
            return replace(self, prompt=replace(prompt, inside=np.vstack([prompt.inside, add + corner])))
        return replace(self, prompt=replace(prompt, outside=np.vstack([prompt.outside, remove + corner])))

    def among_neighbours(self, rng: Rng) -> Episode:
        """The episode with some objects nearby already finished, or clicked on."""
        labels = self.scene.labels
        box = Window.around(self.corners, margin=spread(rng, 1.5, 6)).clipped(labels.shape)
        assert box is not None
        near = np.setdiff1d(labels[box][::2, ::2], (0, self.label, IGNORE))
        chosen = rng.permutation(near)[: min(12, int(len(near) * rng.uniform(0.2, 1.5)) + 1)]
        if rng.random() < 0.5:
            table = np.zeros(IGNORE + 1, np.uint8)
            table[chosen] = 1
            return replace(self, prompt=replace(self.prompt, finished=Plane(table[labels])))
        rivals = np.array([point_in(labels[box] == other, rng)[1] for other in chosen]).reshape(-1, 2)
        return replace(self, prompt=replace(self.prompt, rivals=rivals + [side.start for side in box]))


class ClickLessons:
    """Each call is one step's loss. Its mistakes come back in later steps, with a correction or a new window."""

    def __init__(self, net: ClickNet, objects: Objects, rng: Rng, batch: int) -> None:
        self.net, self.objects, self.rng, self.batch = net, objects, rng, batch
        self.corrected: deque[Episode] = deque(maxlen=batch * 2 // 5)
        self.reframed: deque[tuple[Episode, Estimate]] = deque(maxlen=batch // 8)
        self.fresh: list[Episode] = []

    def _next(self) -> Episode:
        if self.corrected:
            return self.corrected.pop()
        rng = self.rng
        while not self.fresh:
            self.fresh = [Episode.begin(*one, rng, 0.5 if rng.random() < 0.8 else 0.1) for one in self.objects(rng)]
        episode = self.fresh.pop()
        if rng.random() < 0.04:  # some users place several points before they look
            more = point_in(episode.scene.labels == episode.label, rng, 0.3)[1]
            episode = replace(episode, prompt=replace(episode.prompt, inside=np.vstack([episode.prompt.inside, more])))
        return episode.among_neighbours(rng) if rng.random() < 0.18 else episode

    def _prior(self, episode: Episode, polar: Polar, logits: np.ndarray) -> Estimate:
        """The first network's estimate, in a window near enough to the object's size to learn from."""
        prior, ideal = frame(episode.prompt, polar, logits), Window.around(episode.corners)
        if 0.3 < prior.window.side / ideal.side < 4:
            return prior
        window = Window.around(episode.corners, margin=spread(self.rng, 1.1, 3))
        return Estimate(window, polar.regrid(logits, window, SIZE))

    def __call__(self) -> Tensor:
        episodes = [self._next() for _ in range(self.batch)]
        polars = [
            Polar(e.prompt.inside[0], 1.0 if self.rng.random() < 0.9 else spread(self.rng, 0.6, 1.6)) for e in episodes
        ]
        rough = self.net.polar_logits([episode.prompt for episode in episodes], polars)
        truths = [polar.sample(Plane(e.scene.labels), e.truth) for e, polar in zip(episodes, polars, strict=True)]
        # Past the image there is no object, and saying so keeps the window tight.
        targets = [np.stack([truth * valid, np.where(valid, counts, 0.2)]) for (truth, counts), valid in truths]
        loss = mask_loss(rough, targets, _CELL_AREAS)

        priors = [self._prior(*each) for each in zip(episodes, polars, rough.detach().cpu().numpy(), strict=True)]
        for slot, (episode, prior) in enumerate(self.reframed, 1):
            episodes[-slot], priors[-slot] = episode, prior
        self.reframed.clear()
        fine = self.net.window_logits([episode.prompt for episode in episodes], priors)
        truths = [p.window.sample(Plane(e.scene.labels), SIZE, e.truth) for e, p in zip(episodes, priors, strict=True)]
        loss = loss + mask_loss(fine, [np.stack([truth, counts * valid]) for (truth, counts), valid in truths])

        grids = fine.detach().cpu().numpy()
        for i in self.rng.permutation(self.batch):
            self._follow_up(episodes[i], Estimate(priors[i].window, grids[i]))
        return loss

    def _follow_up(self, episode: Episode, estimate: Estimate) -> None:
        prompt = episode.prompt
        if badly_framed(prompt, estimate) and self.rng.random() < 0.6:
            self.reframed.append((episode, reframe(prompt, estimate)))
        elif len(self.corrected) != self.corrected.maxlen and len(prompt.inside) + len(prompt.outside) < MOST_CLICKS:
            self.corrected.extend(filter(None, [episode.corrected(estimate, self.rng)]))


def click_scores(net: ClickNet, objects: Sequence[tuple[Scene, int]], clicks: int = 1) -> np.ndarray:
    """(objects, clicks) IoUs after each simulated click. The first clicks are the same in every call."""
    rng = np.random.default_rng(0)
    episodes = [Episode.begin(scene, label, rng) for scene, label in objects]
    scores = np.zeros((len(episodes), clicks))
    for start in range(0, len(episodes), 16):
        batch = episodes[start : start + 16]
        for click in range(clicks):
            pairs = list(zip(batch, net.estimate([episode.prompt for episode in batch]), strict=True))
            scores[start : start + 16, click] = [episode.judge(estimate)[0] for episode, estimate in pairs]
            batch = [episode.corrected(estimate, rng) or episode for episode, estimate in pairs]
    return scores
