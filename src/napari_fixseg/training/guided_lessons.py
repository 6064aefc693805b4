"""Training the guided network, on pairs of frames that are simulated or come from a user's movie."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..features.flow import pixel_grid, warp
from ..features.guide import MARGIN, Example, Guide, View, grid_size
from ..features.masks import signed_distance
from ..features.plane import Plane
from ..features.window import Window, bounds, corners
from ..nets.guided import GuidedNet
from ..nets.guiding import estimate, guided_logits
from .fit import mask_loss
from .scenes import looks, motion, procedural
from .scenes.growth import growing
from .scenes.layouts import Layout
from .scenes.noise import Rng, blur, spread, wobble
from .scenes.scene import IGNORE, Scene

CELLS_PER_BATCH = 32 * 64**2
GROWING = 0.3  # the share of procedural movies that show rods in lanes
REFINING = 0.38  # the share of exercises with a rough mask and no keyframe


class Exercise(NamedTuple):
    guide: Guide
    target: np.ndarray  # the object, the cells that count, and the seam


def _window(mask: np.ndarray) -> Window:
    return Window.around(Window(0, 0, len(mask)).span(mask if mask.any() else ~mask), MARGIN)


def _cover(window: Window, mask: np.ndarray, size: int) -> np.ndarray:
    return window.cover(Plane(mask), size, np.asarray)


def _crop(scene: Scene, window: Window, size: int) -> Scene:
    """A window of a scene, with IGNORE past its border."""
    pixels, valid = window.sample(scene.plane, size)
    source = window.to_image(pixel_grid((size, size))[..., ::-1], size)[..., ::-1].astype(np.float32, order="C")
    labels = warp(scene.labels, source)
    labels[~valid] = IGNORE
    return Scene(np.ascontiguousarray(pixels.transpose(1, 2, 0)), labels)


def _seam(labels: np.ndarray, pair: Sequence[int]) -> np.ndarray:
    if len(pair) < 2:
        return np.zeros(labels.shape, bool)
    first, second = (signed_distance(labels == label) for label in pair)
    reach = 0.25 * motion.thickness(labels == pair[0]) + 1
    return np.asarray((np.abs(first - second) < 2 * reach) & (np.minimum(first, second) > -2 * reach))


def exercise(
    rng: Rng, scene: Scene, ids: Sequence[int], before: Scene | None = None, *, own_style: bool = False
) -> Exercise | None:
    """Follow or refine the object `ids` (two ids: one that has just divided) from `before`, or a moved copy.

    With `own_style` the outline is taken as it is drawn; otherwise it is varied, so that the network learns to
    copy the keyframe's manner.
    """
    box = bounds(before.labels == ids[0] if before else (scene.labels == ids[0]) | (scene.labels == ids[-1]))
    if box is None:
        return None
    size, context = grid_size(Window.around(corners(box), MARGIN)), Window.around(corners(box), 2.3)
    detail = min(context.side, int(1.7 * size))
    now = _crop(scene, context, detail)
    then = _crop(before, context, detail) if before else now
    mask = (now.labels == ids[0]) | (now.labels == ids[-1])
    earlier = then.labels == ids[0] if before else mask
    if earlier.sum() < 12:
        return None
    if not own_style and mask.any() and rng.random() < 0.22:
        seed = rng.integers(2**32)
        mask, earlier = (motion.redrawn(np.random.default_rng(seed), m) for m in (mask, earlier))
    others = (now.labels != 0) & (now.labels != IGNORE) & ~mask

    pace = spread(rng, 0.03, 0.25 if before else 0.65)
    last_image, last_mask = motion.moved(rng, then, earlier, pace)
    last = Plane(last_image, channel_axis=2)
    past = ~context.sample(Plane(scene.labels), detail).valid
    plane = Plane(np.where(past[..., None], np.float32("nan"), now.image), channel_axis=2)

    if mask.any() and rng.random() < REFINING:
        rough = motion.spoiled(rng, mask, rng.uniform(0.04, 0.33), others) & ~past
        window = _window(rough)
        last, key = last if rng.random() < 0.9 else plane, None
    else:
        key_image, key_mask = motion.moved(rng, then, earlier, min(0.6, pace * spread(rng, 1, 5)))
        if rng.random() < 0.15:  # the first step from a keyframe
            key_image, key_mask = last_image, last_mask
        else:
            last_mask = motion.spoiled(rng, last_mask, spread(rng, 0.04, 0.45), others)
            if rng.random() < 0.2:
                last_mask = last_mask | motion.leak(rng, mask, now.labels * others)
            if rng.random() < 0.55:  # long ago, the object had the same look but another shape
                turns = int(rng.integers(1, 4))
                key_image, key_mask = np.rot90(key_image, turns), np.rot90(key_mask, turns).copy()
        window, key_window = _window(last_mask), _window(key_mask)
        key_view = View.of(Plane(key_image, channel_axis=2), key_window, size)
        rough, key = last_mask, Example(key_view.image, _cover(key_window, key_mask, size))
    known = np.zeros(mask.shape, np.float32)
    if others.any() and rng.random() < 0.3:
        some = others & (rng.random(251) < rng.uniform(0.3, 1.5))[now.labels % 251]
        slip = wobble(rng, mask.shape, radius := motion.thickness(mask | earlier), 0.1 * radius)
        known = warp(some.astype(np.float32), pixel_grid(mask.shape) + slip)
    view, neighbour = (View.of(one, window, size) for one in (plane, last))
    guide = Guide(view, _cover(window, rough, size), neighbour.image[0], key, _cover(window, known, size))
    maps = mask, now.labels != IGNORE, _seam(now.labels, ids)
    return Exercise(guide, np.stack([_cover(window, each, size) for each in maps]))


def sibling(scene: Scene, label: int) -> int | None:
    """A neighbour of about the object's size, which could be the other half of a cell that has divided."""
    box = bounds(scene.labels == label)
    assert box is not None
    near = Window.around(corners(box), 4).clipped(scene.labels.shape)
    assert near is not None
    labels = scene.labels[near]
    mask = labels == label
    close = labels[signed_distance(mask) > -0.7 * motion.thickness(mask)]
    for other in np.setdiff1d(close, (0, label, IGNORE)):
        if 0.5 < np.count_nonzero(labels == other) / np.count_nonzero(mask) < 2:
            return int(other)
    return None


def still_exercise(rng: Rng, scene: Scene, label: int) -> Exercise | None:
    other = sibling(scene, label) if rng.random() < 0.16 else None
    return exercise(rng, scene, [label, other] if other else [label])


def movie_exercises(rng: Rng) -> list[Exercise | None]:
    """From a procedural movie of two frames, between which objects change shape, divide or vanish."""
    if rng.random() < GROWING:
        before, now, picked = growing(rng)
        parted = [exercise(rng, now, ids) for ids in picked if len(ids) == 2]  # as on the frame after
        return [exercise(rng, now, ids, before) for ids in picked] + parted
    layout, look = procedural.choose(rng)
    seed = rng.integers(2**32)
    now = procedural.draw(np.random.default_rng(seed), layout, look)
    if not now.boxes or look is looks.composite:  # its colours depend on the objects' sizes
        return []
    shape, radius = layout.labels.shape, layout.radius
    source = pixel_grid(shape) + wobble(rng, shape, radius * spread(rng, 1, 3), radius * spread(rng, 0.04, 0.3))
    labels, picked = layout.labels.copy(), [[now.pick(rng)] for _ in range(3)]
    if rng.random() < 0.5 and (other := sibling(now, picked[0][0])):
        pair = np.isin(labels, [picked[0][0], other])
        labels[pair | ((blur(pair.astype(np.float32), radius / 2) > 0.45) & (labels == 0))] = picked[0][0]
        picked = [[picked[0][0], other], *(ids for ids in picked[1:] if ids[0] not in (picked[0][0], other))]
    pile = None if layout.pile is None else warp(layout.pile, source)
    before = procedural.draw(np.random.default_rng(seed), Layout(warp(labels, source), radius, pile), look)
    if rng.random() < 0.25 and layout.pile is None and (labels == 0).mean() > 0.3:
        gone = layout._replace(labels=layout.labels * (layout.labels != picked[-1][0]))
        now, picked = procedural.draw(np.random.default_rng(seed), gone, look), [ids[:1] for ids in picked[-1:]]
    return [exercise(rng, now, ids, before) for ids in picked]


class GuidedLessons:
    """Each call is one step's loss, on a batch of one grid size."""

    def __init__(
        self, net: GuidedNet, source: Callable[[], Sequence[Exercise | None]], rng: Rng, cells: int = CELLS_PER_BATCH
    ) -> None:
        self.net, self.source, self.rng, self.cells = net, source, rng, cells
        self.waiting: dict[int, list[Exercise]] = defaultdict(list)

    def __call__(self) -> Tensor:
        while not (full := [size for size, some in self.waiting.items() if len(some) * size**2 >= 4 * self.cells]):
            for one in filter(None, self.source()):
                # Making an exercise costs more than learning from it, so each serves twice.
                self.waiting[len(one.guide.mask)] += [one, Exercise(one.guide.transposed(), one.target.swapaxes(1, 2))]
        queue = self.waiting[full[0]]
        batch = [queue.pop(self.rng.integers(len(queue))) for _ in range(-(-self.cells // full[0] ** 2))]
        logits = guided_logits(self.net, [one.guide for one in batch])
        seams = torch.from_numpy(np.stack([one.target[2] for one in batch])).to(logits)
        seam_loss = functional.binary_cross_entropy_with_logits(logits[:, 1], seams)
        return mask_loss(logits[:, 0], [one.target[:2] for one in batch]) + 20 * seam_loss


def guided_scores(net: GuidedNet, exercises: Sequence[Exercise]) -> np.ndarray:
    scores = []
    for (_, (truth, counts, _)), logits in zip(exercises, estimate(net, [one.guide for one in exercises]), strict=True):
        mask, target = (logits[0] > 0)[counts > 0.5], truth[counts > 0.5] > 0.5
        scores.append((np.count_nonzero(mask & target) + 1) / (np.count_nonzero(mask | target) + 1))
    return np.array(scores)
