"""Procedural scenes: a layout, a look that suits it, and a camera."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from . import layouts, looks
from .layouts import Layout
from .noise import Rng, spread
from .scene import Scene, camera

Arrange = Callable[[Rng, int, float], Layout]
Look = Callable[[looks.Canvas], np.ndarray]

FIELD = 560  # pixels
LIGHT: tuple[Look, ...] = (looks.fluorescence, looks.phase, looks.dic, looks.brightfield, looks.anything)

# Share of the scenes, layout, range of radii in pixels, and looks.
KINDS: tuple[tuple[float, Arrange, tuple[float, float], tuple[Look, ...]], ...] = (
    (12, layouts.blobs, (4, 60), (*LIGHT, looks.anything, looks.membranes, looks.channels)),
    (6, layouts.blobs, (5, 22), (looks.histology,)),
    (11, layouts.apart, (12, 50), (looks.organelle,)),
    (8, layouts.buds, (5, 35), (*LIGHT, looks.refractile, *[looks.brightfield] * 5)),
    (6, layouts.rods, (2.2, 13), (*LIGHT, *[looks.phase] * 2, looks.solid, looks.solid)),
    (10, layouts.colony, (2.5, 13), (*LIGHT, *[looks.phase] * 2, *[looks.refractile] * 6)),
    (6, layouts.tiles, (6, 40), (*[looks.membranes] * 6, looks.channels, looks.anything, looks.solid)),
    (3, partial(layouts.tiles, wild=True), (10, 40), (looks.electron, looks.electron, looks.membranes)),
    (8, layouts.spreading, (8, 45), (*LIGHT, looks.phase, looks.phase, looks.channels)),
    (12, layouts.particles, (6, 150), (*[looks.solid] * 6, looks.anything)),
    (15, layouts.things, (45, 160), (*[looks.composite] * 8, looks.anything)),
)
SHARES = np.array([kind[0] for kind in KINDS]) / sum(kind[0] for kind in KINDS)


def choose(rng: Rng) -> tuple[Layout, Look]:
    while True:
        _, arrange, radii, suited = KINDS[rng.choice(len(KINDS), p=SHARES)]
        radius = spread(rng, *radii)
        across = rng.uniform(28, 45) if arrange in (layouts.rods, layouts.colony) else rng.uniform(7, 16)
        layout = arrange(rng, int(np.clip(radius * across, 80, 320 + radius)), radius)
        if layout.labels.any():
            return layout, suited[rng.integers(len(suited))]


def draw(rng: Rng, layout: Layout, look: Look) -> Scene:
    picture = np.atleast_3d(look(looks.Canvas(rng, layout))).astype(np.float32)
    softness = spread(rng, 0.5, float(np.clip(layout.radius / 6, 0.9, 1.3 if look is looks.composite else 3)))
    return Scene(camera(rng, picture, softness, 0.1 if look is looks.composite else 0.45), layout.labels)


def isolated(layout: Layout) -> Layout:
    """The objects clear of the border, in a wide empty field, where a clump is easily taken for one object."""
    labels = layout.labels
    labels = labels * ~np.isin(labels, np.concatenate([labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()]))
    if not labels.any():
        return layout
    margin = max(0, (FIELD - len(labels)) // 2)
    return Layout(np.pad(labels, margin), layout.radius, None if layout.pile is None else np.pad(layout.pile, margin))


def generate(rng: Rng) -> Scene:
    layout, look = choose(rng)
    crowded = (layout.labels > 0).mean() > 0.6 or look in (looks.composite, looks.organelle, looks.histology)
    lonely = 0.7 if look in (looks.refractile, looks.phase) else 0.15
    return draw(rng, isolated(layout) if not crowded and rng.random() < lonely else layout, look)
