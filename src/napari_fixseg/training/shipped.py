"""Training each of the shipped networks, with checkpoints."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from ..files import replacing
from ..nets.clicks import ClickNet
from ..nets.finder import GIRTH, FinderNet
from ..nets.guided import SmallNet
from ..nets.unet import Net, for_inference
from .click_lessons import ClickLessons, click_scores
from .curriculum import SIDE, SPARSE, Curriculum, procedural_targets
from .episodes import as_it_is, episode
from .finder_lessons import Batch, finder_loss, finder_score
from .fit import Optimiser, schedule
from .flows import target_of
from .guided_lessons import Exercise, GuidedLessons, guided_scores, movie_exercises, still_exercise
from .scenes import procedural
from .scenes.corpus import Corpus
from .scenes.noise import Rng
from .scenes.scene import Scene

BATCH, RATE, DECAY = 32, 2.5e-3, 0.05
PROCEDURAL_MOVIES = 0.42
CHECK_EVERY, SAVE_EVERY = 1000, 500  # steps
CHECKED_OBJECTS = 32  # for each set


def train_stage(
    net: Net,
    lessons: Callable[[Rng], Callable[[], Tensor]],
    check: Callable[[Net], float],
    steps: int,
    path: Path,
    *,
    choose: bool = True,
) -> None:
    """Train, or go on from the checkpoint at `path`.

    Leaves `net` with its last weights or, to `choose`, with those that `check` scored highest.
    """
    net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(net, RATE, DECAY)
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.98), use_buffers=True)
    kept: dict[str, nn.Module | torch.optim.Optimizer] = {"net": net, "average": average}
    kept |= {f"optimiser {i}": part for i, part in enumerate(optimiser.parts)}
    state: dict[str, Any] = torch.load(path, weights_only=True) if path.exists() else {"step": 0, "score": -1.0}
    for name in kept.keys() & state.keys():
        kept[name].load_state_dict(state[name])
    lesson, losses, start = lessons(np.random.default_rng(state["step"] + 1)), [], time.perf_counter()
    for step in range(state["step"] + 1, steps + 1):
        losses.append(optimiser.step(lesson, schedule(step / steps, 150 / steps)))
        if step % 4 == 0:
            average.update_parameters(net)
        if step % CHECK_EVERY == 0 or step == steps:
            score = check(for_inference(average.module))  # type: ignore[arg-type]
            seconds = time.perf_counter() - start
            print(
                f"{path.stem} step {step}  {seconds:.0f} s  loss {np.mean(losses):.3f}  score {score:.4f}", flush=True
            )
            losses.clear()
            if score > state["score"] or not choose:
                state |= {"score": score, "best": {k: v.clone() for k, v in average.module.state_dict().items()}}
        if step % SAVE_EVERY == 0 or step == steps:
            state |= {"step": step} | {name: part.state_dict() for name, part in kept.items()}
            with replacing(path) as draft:
                torch.save(state, draft)
    net.load_state_dict(state["best"])


def held_back_objects(corpus: Corpus) -> dict[str, list[tuple[Scene, int]]]:
    rng = np.random.default_rng(0)
    generated = [scene for scene in (procedural.generate(rng) for _ in range(3 * CHECKED_OBJECTS)) if scene.boxes]
    sets = {name: scenes * CHECKED_OBJECTS for name, scenes in corpus.held_back.items() if scenes}
    sets = {name: scenes[:CHECKED_OBJECTS] for name, scenes in sets.items()} | {"procedural": generated}
    return {name: [(scene, scene.pick(rng)) for scene in scenes] for name, scenes in sets.items()}


def train_clicks(corpus: Corpus, steps: int, work: Path) -> ClickNet:
    net, objects = ClickNet(), held_back_objects(corpus)

    def check(candidate: ClickNet) -> float:
        scores = {name: click_scores(candidate, some, 3).mean(0)[[0, 2]] for name, some in objects.items()}
        print("  ".join(f"{name} {first:.2f}/{third:.2f}" for name, (first, third) in scores.items()))
        return float(np.mean(list(scores.values())))

    train_stage(net, lambda rng: ClickLessons(net, corpus.objects, rng, BATCH), check, steps, work / "clicks.pt")
    return net


def train_guided(corpus: Corpus, steps: int, work: Path, clicks: ClickNet) -> SmallNet:
    net, rng = SmallNet(), np.random.default_rng(0)
    net.start_from(clicks)
    objects = [one for some in held_back_objects(corpus).values() for one in some]
    exercises = list(filter(None, (still_exercise(rng, *one) for one in objects)))

    def lessons(rng: Rng) -> GuidedLessons:
        def source() -> list[Exercise | None]:
            if rng.random() < PROCEDURAL_MOVIES:
                return movie_exercises(rng)
            return [still_exercise(rng, *one) for one in corpus.objects(rng) for _ in range(2)]

        return GuidedLessons(net, source, rng)

    train_stage(net, lessons, lambda net: float(guided_scores(net, exercises).mean()), steps, work / "guided.pt")
    return net


def train_finder(
    corpus: Corpus, steps: int, work: Path, device: torch.device, episodes: int, workers: int
) -> FinderNet:
    """`workers` are processes that make batches of `episodes`."""
    net, rng = FinderNet().to(device), np.random.default_rng(0)
    curriculum = Curriculum(corpus, episodes, workers)
    held_back = {
        name: list(map(target_of, scenes[:8])) for name, scenes in corpus.held_back.items() if name not in SPARSE
    }
    held_back["procedural"] = [target for _ in range(CHECKED_OBJECTS) for target in procedural_targets(rng)]
    batches = {
        name: Batch.of([episode(rng, targets[i % len(targets)], SIDE, as_it_is, True, GIRTH) for i in range(episodes)])
        for name, targets in held_back.items()
        if targets
    }

    def lessons(rng: Rng) -> Callable[[], Tensor]:
        torch.manual_seed(int(rng.integers(2**62)))
        stream = iter(DataLoader(curriculum, None, num_workers=workers, pin_memory=device.type == "cuda"))
        return lambda: finder_loss(net, next(stream))

    def check(candidate: FinderNet) -> float:
        scores = {name: finder_score(candidate, [batch]) for name, batch in batches.items()}
        print("  ".join(f"{name} {score:.2f}" for name, score in scores.items()))
        return float(np.mean(list(scores.values())))

    train_stage(net, lessons, check, steps, work / "finder.pt", choose=False)  # its score is too noisy for that
    return net
