"""Two frames of rods that grow end to end, push each other along their lane, and divide."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ...features.flow import pixel_grid, warp
from . import looks, procedural
from .layouts import Layout
from .noise import Rng, blur, maybe, spread, wobble
from .scene import Scene

LOOKS = (*procedural.LIGHT, looks.fluorescence, *[looks.phase] * 4, *[looks.refractile] * 4)
MOST_SLIDE = 0.4  # of its length: a rod that has moved further could as well be its neighbour


class Rod(NamedTuple):
    label: int
    start: float
    length: float
    tilt: float
    waist: float  # how far its middle is pinched, from 0 to 1


def _lane(rng: Rng, first: int, size: int, newborn: float, growth: float, tilt: float) -> tuple[list[Rod], list[Rod]]:
    """Rod `label` has the daughters `label` and `label + 1`."""
    before, after = list[Rod](), list[Rod]()
    start = later = rng.uniform(0.03, 0.25) * size
    end, pinch = rng.uniform(0.6, 1.1) * size, rng.uniform(0, 0.5)
    while start < end:
        age, label = rng.random() ** 0.7, first + 2 * len(before)
        length, lean = newborn * 2**age * spread(rng, 0.85, 1.2), rng.normal(0, tilt)
        grown, older = length * (1 + growth * rng.uniform(0.6, 1.4)), age + max(0.15, 1.5 * growth)
        before.append(Rod(label, start, length, lean, pinch * max(0, 4 * age - 3)))
        if older > 1:
            cut = grown * rng.uniform(0.43, 0.57)
            after.append(Rod(label, later, cut, rng.normal(lean, tilt), 0))
            after.append(Rod(label + 1, later + cut, grown - cut, rng.normal(lean, tilt), 0))
        elif start + length < end or rng.random() < 0.6:  # the last one may be washed away
            after.append(Rod(label, later, grown, rng.normal(lean, tilt / 2), pinch * max(0, 4 * older - 3)))
        start, later = start + length, later + grown
    return before, after


def _paint(labels: np.ndarray, rods: list[Rod], row: float, radius: float, cap: float) -> None:
    rows = np.arange(len(labels), dtype=np.float32)[:, None] - row
    for label, start, length, tilt, waist in rods:
        cols = np.arange(int(start), min(labels.shape[1], int(start + length) + 1))
        along = cols - start - length / 2
        tip = np.clip((np.abs(along) - length / 2) / cap + 1, 0, 1)
        width = radius * np.sqrt(1 - tip**2) * (1 - waist * np.exp(-((along / (0.6 * radius)) ** 2)))
        labels[:, cols] = np.where(np.abs(rows - tilt * along / length * radius) < width, label, labels[:, cols])


def growing(rng: Rng) -> tuple[Scene, Scene, list[list[int]]]:
    """The earlier frame, the later one, and for some rods of the first their ids on the second.

    The lanes lie side by side as in a colony, or in channels whose walls stand still.
    """
    radius, walled = spread(rng, 3, 9), rng.random() < 0.55
    newborn, growth, cap = radius * spread(rng, 3.2, 7), spread(rng, 0.03, 0.2), radius * rng.uniform(0.5, 1.1)
    size, tilt = int(min(300, 7 * newborn)), maybe(rng, 0.4, 0.1, 0.7)
    pitch = radius * (spread(rng, 4, 9) if walled else rng.uniform(1.9, 2.4))
    frames, picked = np.zeros((2, size, size), np.uint16), []
    for lane in (*range(-rng.integers(4), 0), *range(rng.integers(4), -1, -1)):
        before, after = _lane(rng, 200 + 50 * lane, size, newborn, growth, tilt)
        for labels, rods in zip(frames, (before, after), strict=True):
            _paint(labels, rods, size / 2 + lane * pitch, radius, cap)
    starts = {rod.label: rod.start for rod in after}
    for rod in before:
        if starts.get(rod.label, 0) - rod.start < MOST_SLIDE * rod.length:
            picked.append([rod.label, rod.label + 1] if rod.label + 1 in starts else [rod.label])

    turn = cv2.getRotationMatrix2D((size / 2, size / 2), maybe(rng, 0.3 if walled else 0.9, 0, 180), 1)
    source = cv2.transform(pixel_grid((size, size)), turn)
    source += wobble(rng, (size, size), 2 * newborn, 0 if walled else newborn * rng.uniform(0, 0.2))
    across = np.abs((source[..., 1] - size / 2 + pitch / 2) % pitch - pitch / 2) / (radius * rng.uniform(1.1, 1.8))
    channel = blur((across < 1).astype(np.float32), radius * spread(rng, 0.1, 0.5))
    walls = (channel - rng.uniform(0, 1) * blur(channel, radius))[..., None] * walled * rng.uniform(-0.3, 1.3)
    inside = ((source >= 0) & (source < size)).all(2)
    half = round(radius * rng.uniform(1.8, 4)) if walled and turn[0, 0] == 1 and rng.random() < 0.4 else size // 2
    kept = slice(size // 2 - half, size // 2 + half)  # a channel is often cut out on its own
    seed, look = rng.integers(2**32), LOOKS[rng.integers(len(LOOKS))]
    layouts = (Layout(warp(labels, source) * inside, 1.4 * radius) for labels in frames)
    scenes = [procedural.draw(np.random.default_rng(seed), layout, look) for layout in layouts]
    contrast = np.ptp(np.percentile(scenes[0].image[::2, ::2], (1, 99)))
    then, now = (Scene((one.image + contrast * walls)[kept].astype(np.float32), one.labels[kept]) for one in scenes)
    return then, now, picked
