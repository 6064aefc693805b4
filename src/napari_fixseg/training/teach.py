"""Fine-tuning a model on the user's sample, within a time budget."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nets.clicks import ClickNet
from ..nets.finder import FinderNet
from ..nets.guided import GuidedNet
from ..nets.model import Model, as_model
from ..nets.paper import PaperNet
from ..nets.unet import Net, for_inference
from ..progress import Stop
from ..threads import one_blas_thread
from . import recipe
from .click_lessons import ClickLessons, click_scores
from .examples import Sample
from .fit import Optimiser, schedule
from .guided_lessons import Exercise, GuidedLessons, exercise, guided_scores
from .own_episodes import OwnEpisodes
from .scenes.noise import Rng, blur, maybe, spread
from .scenes.scene import Scene, reframed

Progress = Callable[[float, float, float], object]  # seconds done, their total, and the last step's loss

ENOUGH = 16  # objects, to hold a fifth of them back
MOST_SCORED = 24
BATCH, RATE = 8, 8e-4
# A few objects are soon learnt by heart. So the weights move only as far as most of the gain needs.
BLENDS, MOST_OF_GAIN = (0.3, 0.55, 1.0), 0.6
MOST_FORGONE = 0.08  # IoU: a large gain is a new kind of object, which must be learnt in full
CLICK_SHARE, CLICK_SHARE_IN_MOVIES = 0.8, 0.6  # of the time; the guided network gets the rest
FINDER_SHARE, FINDER_RATE, FINDER_BLENDS = 0.8, 2.5e-3, (0.8,)
ENCODER_SHARES = 0.35, 0.2  # of the time for a paper network: its appearance encoder, then its motion encoder
SCORING_SHARE = 0.2  # of its third stage, at most


def _varied(rng: Rng, sample: Sample) -> tuple[Scene, int]:
    """Only as much change as the same microscope would show."""
    scene = reframed(rng, sample.scene, sample.label, spread(rng, 0.7, 1.4), stretch=0.12)
    if not (scene.labels == sample.label).any():
        return sample.scene, sample.label
    image = blur(np.maximum(scene.image, 0) ** spread(rng, 0.7, 1.4), maybe(rng, 0.3, 0.5, 1.5))
    return Scene(np.atleast_3d(image), scene.labels), sample.label


def _exercise(rng: Rng, sample: Sample) -> Exercise | None:
    if sample.before is not None and rng.random() < 0.6:
        return exercise(rng, sample.scene, [sample.label], sample.before, own_style=True)
    return exercise(rng, _varied(rng, sample)[0], [sample.label], own_style=True)


@torch.no_grad()
def _blend(earlier: Net, taught: Net, share: float) -> Net:
    net = copy.deepcopy(taught)
    for new, old in zip(net.parameters(), earlier.parameters(), strict=True):
        new.lerp_(old.to(new.device), 1 - share)
    return net


@dataclass(eq=False)
class _Course:
    seconds: float
    start: float
    device: torch.device
    progress: Progress | None
    stopped: bool = False
    report: dict[str, Any] = field(default_factory=dict)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.start

    def tell(self, loss: float) -> None:
        try:
            if self.progress:
                self.progress(min(self.elapsed, self.seconds), self.seconds, loss)
        except Stop:
            self.stopped = True

    def clock(self, last: float) -> Iterator[float]:
        """The share of the time from now until the second `last` that has gone, for as long as there is any left."""
        first = self.elapsed
        while not self.stopped and (now := self.elapsed) < last:
            yield (now - first) / (last - first)

    def improve(
        self,
        name: str,
        earlier: Net,
        lessons: Callable[[Net], Callable[[], Tensor]],
        score: Callable[[Net], float],
        until: float,
        rate: float = 0.0,
        shares: Sequence[float] = BLENDS,
    ) -> Net:
        """The network after learning until the share `until` of the time, or as it was if that scores better."""
        began = self.elapsed
        before = after = score(for_inference(earlier).to(self.device))
        scoring = self.elapsed - began
        # Batch normalisation stays as it is: a few objects would give it poor statistics.
        net = copy.deepcopy(earlier).eval().requires_grad_().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser, lesson, steps = Optimiser(net, rate or RATE), lessons(net), 0
        for done in self.clock(until * self.seconds - len(shares) * scoring):
            self.tell(optimiser.step(lesson, schedule(done, warm_up=0.05)))
            steps += 1
        if steps:
            blends = [_blend(earlier, net, share) for share in shares]
            scores = [score(for_inference(blend)) for blend in blends]
            enough = max(scores) - np.clip((1 - MOST_OF_GAIN) * (max(scores) - before), 0, MOST_FORGONE)
            net, after = next(pair for pair in zip(blends, scores, strict=True) if pair[1] >= enough)
        self.report[name] = {"before": before, "after": after, "steps": steps, "improved": after > before}
        return net if after > before else earlier

    def in_stages(
        self, earlier: PaperNet, rng: Rng, source: Callable[[], Exercise | None], score: Callable[[GuidedNet], float]
    ) -> GuidedNet:
        """A paper network after its own recipe, or as it was if that scores better."""
        net = copy.deepcopy(earlier).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        small, side, losses = as_model(None).guided_on(self.device), earlier.paper.side, list[float]()
        began = self.elapsed
        before = 0.0 if earlier.untrained else score(net)
        scoring = self.elapsed - began

        batches = partial(recipe.batch_of, rng, source, small, side)

        def lesson() -> Tensor:
            batch = batches()
            return recipe.cross_entropy(net.segment(*batch[:3]), batch.truth, batch.known)

        def told(loss: float) -> None:
            losses.append(loss)
            self.tell(loss)

        began, stages = self.elapsed, list[int]()
        for which, share in enumerate(ENCODER_SHARES):
            recipe.train_encoder(net, which, batches, self.clock(self.elapsed + share * self.seconds), told)
            stages.append(len(losses) - sum(stages))
        # Scoring runs both encoders forward on three batches, which is about two steps' work.
        scoring = scoring or 2 * (self.elapsed - began) / max(1, len(losses))
        last, after = self.seconds - scoring, before
        if not self.stopped and self.elapsed < last:
            checks = int(min(recipe.EPOCHS, SCORING_SHARE * (last - self.elapsed) / (scoring + 1e-3)))
            after = recipe.train_rest(
                net, net.encoders, lesson, self.clock(last), told, lambda: score(net), checks=checks
            )
        stages.append(len(losses) - sum(stages))
        improved = stages[-1] > 0 and after > before
        scores = {"before": before, "after": after if stages[-1] else before, "shipped": score(small)}
        self.report["timelapse"] = scores | {"steps": len(losses), "stages": stages, "improved": improved}
        return net if improved else earlier


def _taught_finder(course: _Course, earlier: FinderNet, scenes: Sequence[Scene], rng: Rng) -> FinderNet:
    exercises = OwnEpisodes(scenes, rng)
    net = course.improve("find", earlier, exercises.lessons, exercises.score, FINDER_SHARE, FINDER_RATE, FINDER_BLENDS)
    net = copy.deepcopy(net) if net is earlier else net
    net.taught_girth = exercises.girth
    return net


def teach(
    samples: Sequence[Sample],
    complete: Sequence[Scene],
    model: Model,
    seconds: float,
    start: float,
    device: torch.device,
    progress: Progress | None,
) -> Model:
    """`seconds` count from `start`, a reading of `time.perf_counter`."""
    rng = np.random.default_rng(0)
    objects = sorted({sample.identity for sample in samples})
    count = min(len(objects) // 5, MOST_SCORED) if len(objects) >= ENOUGH else 0
    held = {objects[i] for i in rng.permutation(len(objects))[:count]}
    taught = [sample for sample in samples if sample.identity not in held]
    scored = [sample for sample in samples if sample.identity in held] or taught
    scored = [scored[i] for i in np.resize(rng.permutation(len(scored)), MOST_SCORED)]
    exercises = list(filter(None, (_exercise(rng, sample) for sample in scored)))

    def any_sample() -> Sample:
        return taught[rng.integers(len(taught))]

    def click_lessons(net: ClickNet) -> ClickLessons:
        return ClickLessons(net, lambda rng: [_varied(rng, any_sample())], rng, BATCH)

    def guided_lessons(net: GuidedNet) -> GuidedLessons:
        return GuidedLessons(net, lambda: [_exercise(rng, any_sample())], rng, BATCH * 64**2)

    def click_score(net: ClickNet) -> float:
        return float(click_scores(net, [(sample.scene, sample.label) for sample in scored]).mean())

    def guided_score(net: GuidedNet) -> float:
        return float(guided_scores(net, exercises).mean())

    course = _Course(seconds, start, device, progress, report={"objects": len(objects), "held_back": count})
    moving = any(sample.before for sample in samples)
    share = CLICK_SHARE_IN_MOVIES if moving else CLICK_SHARE
    with one_blas_thread(), torch.enable_grad():
        if isinstance(model.guided, PaperNet):
            if complete:
                raise ValueError("A paper model learns to follow objects, not to find them: train it without complete.")
            if not exercises or not any(_exercise(rng, sample) for sample in taught):
                raise ValueError("The labelled objects are too small or too thin to train a paper model on.")
            guided = course.in_stages(model.guided, rng, lambda: _exercise(rng, any_sample()), guided_score)
            return Model(model.clicks, guided, course.report, model.finder)
        finder = model.finder
        if complete:
            finder = _taught_finder(course, finder, complete, rng)
            # Stills that are counted are not followed, so the guided network is left out.
            share, exercises = (FINDER_SHARE + (1 - FINDER_SHARE) * share, exercises) if moving else (1, [])
        clicks, guided = course.improve("segment", model.clicks, click_lessons, click_score, share), model.guided
        if exercises:
            guided = course.improve("timelapse", guided, guided_lessons, guided_score, 1)
    return Model(clicks, guided, course.report, finder)
