"""Scenes of many objects, for the finder. Some hold two kinds, so that only examples can say which is meant."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from . import cultures, layouts, looks, procedural
from .growth import growing
from .layouts import Layout, bent, nearest_label
from .noise import Rng, blur, maybe, spread
from .scene import Scene, camera

CULTURES, TWO_SHAPES, WORMS, LANES = 0.3, 0.12, 0.03, 0.05  # shares of the scenes
CLUTTERED = 0.12
MOST_SIDE = 420
KINDS = [kind for kind in procedural.KINDS if kind[1] is not layouts.things]
SHARES = np.array([kind[0] for kind in KINDS]) / sum(kind[0] for kind in KINDS)


class Population(NamedTuple):
    scene: Scene
    obvious: bool = True  # a user who gave no examples would mean these objects


def generate(rng: Rng) -> list[Population]:
    """One picture, once for each kind of object in it."""
    draw = rng.random()
    if draw < CULTURES:
        found = _culture(rng)
    elif draw < CULTURES + TWO_SHAPES:
        found = _two_shapes(rng)
    elif draw < CULTURES + TWO_SHAPES + WORMS:
        found = [Population(procedural.draw(rng, _worms(rng, 320, spread(rng, 2.5, 6)), _light(rng)))]
    elif draw < CULTURES + TWO_SHAPES + WORMS + LANES:
        found = [Population(growing(rng)[1])]
    else:
        found = [Population(_one_kind(rng))]
    if found and rng.random() < CLUTTERED:
        _clutter(rng, found[0].scene)
    return [one for one in found if len(one.scene.boxes) > 1] or generate(rng)


def _clutter(rng: Rng, scene: Scene) -> None:
    """Draw in what is no object: scratches and the walls of a device, or a scale bar with its text."""
    image, size = scene.image, len(scene.labels)
    marks, (low, high) = np.zeros(scene.labels.shape, np.uint8), np.percentile(image[::3, ::3], (0.5, 99.5))
    if rng.random() < 0.35:
        left, top = rng.integers(size * 7 // 10, size=2).tolist()
        cv2.putText(marks, f"{rng.integers(1000)} um", (left, top), 0, size * spread(rng, 0.001, 0.004), (1,), 2)
        cv2.rectangle(
            marks, (left, top + 6), (left + int(size * rng.uniform(0.1, 0.3)), top + int(rng.integers(8, 16))), (1,), -1
        )
        image[marks > 0] = rng.choice([low, high])
        return
    for _ in range(rng.integers(1, 6)):
        cv2.polylines(
            marks,
            [rng.integers(-size // 4, size * 5 // 4, (rng.integers(2, 4), 2))],
            False,
            (1,),
            int(spread(rng, 1, 14)),
        )
    lines = blur((marks * (scene.labels == 0)).astype(np.float32), spread(rng, 0.7, 2.5))
    image += ((lines - rng.random() * blur(lines, 3)) * (high - low) * rng.uniform(-0.9, 0.9))[..., None]


def _light(rng: Rng) -> procedural.Look:
    choices = (*procedural.LIGHT, looks.refractile, looks.solid)
    return choices[rng.integers(len(choices))]


def _one_kind(rng: Rng) -> Scene:
    _, arrange, (low, high), suited = KINDS[rng.choice(len(KINDS), p=SHARES)]
    radius = spread(rng, low, min(high, 32))
    across = rng.uniform(40, 70) if arrange in (layouts.rods, layouts.colony) else rng.uniform(14, 26)
    layout = arrange(rng, int(np.clip(radius * across, 128, MOST_SIDE)), radius)
    return procedural.draw(rng, layout, suited[rng.integers(len(suited))]) if layout.labels.any() else _one_kind(rng)


def _culture(rng: Rng) -> list[Population]:
    radius = spread(rng, 10, 28)
    layout = cultures.culture(rng, int(min(radius * rng.uniform(14, 22), MOST_SIDE)), radius)
    nuclei, optics = cultures.nuclei_of(rng, layout.labels), cultures.OPTICS[rng.integers(len(cultures.OPTICS))]
    cells = cultures.Cells(looks.Canvas(rng, layout), nuclei)
    image = camera(rng, np.atleast_3d(optics(cells)).astype(np.float32), spread(rng, 0.4, 1), 0.2)
    found = [Population(Scene(image, layout.labels))]
    if rng.random() < (0.7 if optics in (cultures.fluorescence, cultures.smear) else 0.15):
        found.append(Population(Scene(image, nuclei * (cells.balls < 0.1)), obvious=False))
    return found


def _worms(rng: Rng, size: int, radius: float) -> Layout:
    """Long, winding bodies of half-width `radius`, which touch but do not cross."""
    seeds, room = np.zeros((size, size), np.uint16), np.zeros((size, size), np.uint8)
    steps, bend = spread(rng, 8, 30), spread(rng, 0.03, 0.25)
    for label in range(1, int(spread(rng, 8, 80))):
        turns = rng.uniform(0, 7) + np.cumsum(blur(rng.normal(0, 2 * bend, (int(steps * spread(rng, 0.6, 1.4)), 1)), 2))
        line = (rng.uniform(0, size, 2) + radius * np.cumsum(np.c_[np.cos(turns), np.sin(turns)], 0)).astype(np.int32)
        if line.min() >= 0 and line.max() < size and not room[line[:, 1], line[:, 0]].any():
            cv2.polylines(seeds, [line], False, (label,))
            cv2.polylines(room, [line], False, (1,), round(3.8 * radius))
    cv2.line(seeds, (size // 2, 9), (size // 2, 10), (99,))  # so that there is never none
    nearest, distance = nearest_label(seeds)
    return Layout(nearest * (distance < radius), 1.4 * radius)


def _posts(rng: Rng, size: int, radius: float) -> Layout:
    """The pillars or traps of a device: one shape, repeated on a grid."""
    labels, pitch = np.zeros((size, size), np.uint16), radius * spread(rng, 3.5, 9)
    sides, turn = (radius * rng.uniform(1, 2), radius * rng.uniform(2, 3.2)), maybe(rng, 0.5, 0, 180)
    places, square = np.arange(rng.uniform(0, pitch), size, pitch).tolist(), rng.random() < 0.6
    for label, centre in enumerate(((x, y) for x in places for y in places), 1):
        if square:
            cv2.fillPoly(labels, [cv2.boxPoints((centre, sides, turn)).astype(np.int32)], (label,))
        else:
            cv2.ellipse(labels, (centre, (sides[1], sides[1]), 0), (label,), -1)
    return Layout(labels, radius)


def _two_shapes(rng: Rng) -> list[Population]:
    """Two kinds under the same optics, which differ in shape and often in contrast."""
    radius = spread(rng, 7, 16)
    size, other = int(min(22 * radius, MOST_SIDE)), radius * spread(rng, 0.6, 1.6)
    rods, round_ = layouts.rods(rng, size, radius / 2), layouts.buds(rng, size, other)
    choice = rng.random()
    if choice < 0.5:
        first, second = rods if choice < 0.25 else round_, _posts(rng, size, radius * spread(rng, 0.8, 2))
    else:
        first, second = (rods, round_) if choice < 0.75 else (round_, rods)
    hidden = np.bincount(first.labels.ravel(), second.labels.ravel() > 0) > 0.1 * np.bincount(first.labels.ravel())
    ours = first.labels * (~hidden[first.labels] & (second.labels == 0))
    both = np.where(second.labels > 0, second.labels + ours.max(), ours)
    if not (ours.any() and second.labels.any()):
        return []
    image = procedural.draw(rng, Layout(bent(rng, both, radius, 0.01), radius), _light(rng)).image
    gain = 1 + blur((second.labels > 0).astype(np.float32), 2)[..., None] * maybe(rng, 0.6, -0.6, 1.2)
    image = np.asarray((image - np.median(image)) * gain + np.median(image), np.float32)
    return [Population(Scene(image, ours), choice < 0.5), Population(Scene(image, second.labels), obvious=False)]
