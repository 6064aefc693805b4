"""The finder's exercises: two crops of one scene, and a few of their objects as the examples."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..features.contrast import Contrast
from ..features.window import Patch
from ..features.zooming import warped
from ..nets.finder import GIRTH, MOST_ZOOM, finder_input
from .flows import UNIT, Target, target_of
from .scenes.noise import Rng, blur, maybe, smooth, spread
from .scenes.scene import IGNORE, Scene, camera

SLOTS = 3  # for examples, in each crop
EXAMPLE_ODDS = 0.15, 0.15, 0.4, 0.1, 0.1, 0.1  # of one example, two, and so on
GUESSED_GIRTHS = 9, 64
ELSEWHERE = 0.35  # the chance that the second crop lies anywhere, and not at an object

Restyle = Callable[[Rng, np.ndarray], np.ndarray]


class Episode(NamedTuple):
    """Each array's first axis is the crop."""

    inputs: np.ndarray  # (2, 4, side, side)
    cover: np.ndarray  # the share of each pixel that is in an object
    truth: np.ndarray  # as a Target's, with IGNORE past the scene
    examples: np.ndarray  # (2, SLOTS) labels; -1 for none


def any_girth(rng: Rng, known: bool) -> float:
    """A size at which the finder may meet objects, once it is `known` or while it is still a guess."""
    return float(GIRTH * np.exp(rng.normal(0, 0.2))) if known else spread(rng, *GUESSED_GIRTHS)


def as_it_is(rng: Rng, image: np.ndarray) -> np.ndarray:
    return image


def toned(rng: Rng, image: np.ndarray) -> np.ndarray:
    return np.asarray((image - image.min()) ** spread(rng, 0.7, 1.4))


def episode(rng: Rng, target: Target, side: int, restyle: Restyle, prompted: bool, girth: float) -> Episode:
    """The crops are zoomed until the objects are about `girth` across."""
    odds = np.minimum(target.girths, np.median(target.girths))  # people do not choose specks
    anchors = rng.choice(len(odds), 2, p=odds / odds.sum())
    size = float(np.sqrt(target.girths[anchors].prod()))
    zoom, extent = min(girth / size, MOST_ZOOM), np.array(target.truth.shape[1::-1])
    centres = target.middles[anchors] + rng.uniform(-0.33, 0.33, (2, 2)) * side / zoom
    if rng.random() < ELSEWHERE:
        centres[1] = rng.random(2) * extent
    margin = np.minimum(0.4 * side / zoom, extent / 2)
    crops = [_crop(rng, target, centre, zoom, side) for centre in centres.clip(margin, extent - margin)]
    pixels, truth, valid = (np.concatenate(parts) for parts in zip(*crops, strict=True))
    image = restyle(rng, pixels[..., :-1])
    patch = Patch(np.ascontiguousarray(image.transpose(2, 0, 1)), valid)
    middle, mix = Contrast.of([patch])
    # The contrast is set round the examples, and other parts of an image differ from those.
    mix = mix * np.exp(rng.normal(0, 0.25)) * [[1], *(rng.choice([-1, 1], (2, 1)) * spread(rng, 0.7, 1.4))]
    inputs = finder_input(patch, Contrast(middle, mix))
    inputs[0] += np.float32(rng.normal(0, 0.15)) * valid
    truth = truth.reshape(2, side, side, 3)
    examples = _examples(rng, truth[..., 0], target.ids[anchors]) if prompted else np.full((2, SLOTS), -1)
    return Episode(
        inputs.reshape(4, 2, side, side).swapaxes(0, 1), pixels[..., -1].reshape(2, side, side), truth, examples
    )


def empty_well(rng: Rng, side: int) -> Episode:
    """Nothing but noise and uneven light, which the contrast stretches as far as it would objects."""
    shape = (int(rng.integers(100, 250)),) * 2
    ground = 0.3 + maybe(rng, 0.5, 0, 0.03) * smooth(rng, shape, spread(rng, 40, 200))
    image = camera(rng, ground[..., None].repeat(rng.choice([1, 1, 3]), 2), 1, 1)
    return episode(
        rng, target_of(Scene(image, np.zeros(shape, np.uint16))), side, as_it_is, False, any_girth(rng, False)
    )


def _crop(rng: Rng, target: Target, centre: np.ndarray, zoom: float, side: int) -> tuple[np.ndarray, ...]:
    """The pixels, the truth, and where the crop lies within the scene."""
    turn = rng.integers(4) * np.pi / 2 + maybe(rng, 0.6, 0, np.pi / 2)
    mirrored = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * (rng.choice([-1, 1]), 1)
    linear = mirrored * np.exp(rng.normal(0, 0.08) * np.array([1, -1])) / zoom
    matrix = np.c_[linear, centre - linear.sum(1) * (side - 1) / 2]
    flags, outside = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, (IGNORE, IGNORE, IGNORE)
    truth = cv2.warpAffine(target.truth, matrix, (side, side), flags=flags, borderValue=outside)
    valid, turning = truth[..., 1] != IGNORE, np.eye(3, 4)
    turning[1:, 1:] = np.c_[mirrored.T, UNIT * (1 - mirrored.sum(0))]
    return warped(target.pixels, matrix, (side, side)), cv2.transform(truth, turning), valid


def _examples(rng: Rng, labels: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The anchors first, since the zoom was set by them; then other objects, whole ones before those that are cut."""
    chosen, count = np.full((2, SLOTS), -1), rng.choice(len(EXAMPLE_ODDS), p=EXAMPLE_ODDS) + 1
    for crop, plane in enumerate(labels):
        ids, areas = np.unique(plane[::2, ::2], return_counts=True)
        ids = ids[(ids != 0) & (ids != IGNORE) & (areas >= 4)]
        cut = (ids[:, None] == np.r_[plane[0], plane[-1], plane[:, 0], plane[:, -1]][::2]).any(1)
        ids = ids[np.argsort(rng.random(len(ids)) + 1.5 * cut - 2 * (ids == anchors[crop]))]
        ids = ids[: min(SLOTS, count if crop else (count + 1) // 2)]
        chosen[crop, : len(ids)], count = ids, count - len(ids)
    return chosen


def with_strangers(rng: Rng, ours: Episode, theirs: Episode) -> Episode:
    """With another scene's objects as background. Either lot is pasted on the other, so seams betray nothing."""
    on_top = rng.random() < 0.5
    top, ground = (ours, theirs) if on_top else (theirs, ours)
    inputs, cover, truth = ground.inputs.copy(), ours.cover.copy(), ours.truth.copy()
    for crop in range(2):
        labels, beneath = top.truth[crop, ..., 0], np.maximum(ground.cover[crop], ground.inputs[crop, 3])
        clear = np.bincount(labels.ravel(), beneath.ravel(), IGNORE + 1) < 0.25 * np.bincount(
            labels.ravel(), None, IGNORE + 1
        )
        clear[ours.examples[crop]] |= on_top
        clear[[0, IGNORE]] = False
        pasted = clear[labels]
        alpha = np.minimum(blur(pasted.astype(np.float32), rng.uniform(1, 2.5)) * 2.5, 1) * (1 - top.inputs[crop, 3])
        inputs[crop] += alpha * (top.inputs[crop] - inputs[crop])
        gone = ~pasted if on_top else pasted
        cover[crop][gone], truth[crop, ..., 0][gone] = 0, 0
    return Episode(inputs, cover, truth, ours.examples)
