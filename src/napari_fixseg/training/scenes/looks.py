"""Ways to draw a layout, each after one kind of imaging. Values are about 0 to 1, before the camera."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from . import layouts, noise
from .layouts import Layout
from .noise import Rng, blur, maybe, sign, spread

MOST_LABELS = 4096


def _bell(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.minimum((distance / width) ** 2, 30)))


class Canvas:
    """A layout's geometry, and the brushes that the looks share."""

    def __init__(self, rng: Rng, layout: Layout) -> None:
        self.rng, self.labels, self.radius, self.pile = rng, layout.labels, layout.radius, layout.pile
        self.shape = self.labels.shape
        self.inside = (self.labels > 0).astype(np.float32)
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        level = cv2.morphologyEx(self.labels, cv2.MORPH_GRADIENT, cross) == 0
        self.distance = np.minimum(cv2.distanceTransform(level.view(np.uint8), cv2.DIST_L2, 5), 1e3) + 0.5
        self.signed = self.distance * (2 * self.inside - 1)

    @cached_property
    def depth(self) -> np.ndarray:
        """From 0 at an object's outline to 1 at its deepest point."""
        deepest = np.ones(MOST_LABELS, np.float32)
        np.maximum.at(deepest, self.labels.ravel(), self.distance.ravel())
        return np.asarray(self.inside * self.distance / deepest[self.labels])

    @cached_property
    def dome(self) -> np.ndarray:
        return blur(np.sqrt(self.depth * (2 - self.depth)), self.radius / 14)

    def each(self, variety: float) -> np.ndarray:
        """A factor near 1 for each object."""
        return np.asarray(np.exp(self.rng.normal(0, variety, MOST_LABELS)).astype(np.float32)[self.labels])

    def cloud(self, radii: float) -> np.ndarray:
        return noise.smooth(self.rng, self.shape, radii * self.radius)

    def texture(self, low: float = 0.06, high: float = 0.5) -> np.ndarray:
        return noise.texture(self.rng, self.shape, max(1.2, self.radius * spread(self.rng, low, high)))

    def width(self, low: float = 0.03, high: float = 0.2) -> float:
        return max(0.7, self.radius * spread(self.rng, low, high))

    def rim(self, width: float, inset: float = 0.0) -> np.ndarray:
        """A line along the outlines, whose strength varies on the way."""
        fade = np.exp(maybe(self.rng, 0.8, 0.1, 0.55) * self.cloud(spread(self.rng, 0.3, 2)))
        return np.asarray(_bell(self.signed - inset, width) * fade)

    def organelles(self) -> np.ndarray:
        """Nuclei, vacuoles and granules: edges inside an object that are not its outline."""
        rng = self.rng
        core = np.clip((blur(self.depth, self.radius / 5) + 0.1 * self.cloud(0.8) - rng.uniform(0.4, 0.7)) * 12, 0, 1)
        granules = noise.spots(rng, self.shape, self.width(0.1, 0.45))
        body = core * maybe(rng, 0.35, 0.2, 0.9) * sign(rng) + granules * maybe(rng, 0.55, 0.2, 1.2) * sign(rng)
        return np.asarray(body * np.clip(3 * self.depth - 0.3, 0, 1))

    def matter(self) -> np.ndarray:
        """How much material each pixel holds."""
        rng, rounded = self.rng, self.rng.random()
        body = (rounded * self.dome + (1 - rounded) * self.inside) * self.each(rng.uniform(0.03, 0.45))
        return np.asarray(body * np.maximum(1 + spread(rng, 0.02, 0.35) * self.texture() + self.organelles(), 0.05))

    def debris(self) -> np.ndarray:
        specks = np.clip(noise.smooth(self.rng, self.shape, self.width(0.1, 0.5)) - 2.1, 0, 0.5)
        return np.asarray(specks * maybe(self.rng, 0.4, 0.5, 3))


def fluorescence(c: Canvas) -> np.ndarray:
    rng, matter = c.rng, c.matter()
    matter = matter + maybe(rng, 0.25, 0.2, 1) * c.rim(w := c.width(), w) * c.inside
    matter = matter * (1 - maybe(rng, 0.5, 0.1, 0.6) * _bell(c.distance, c.width()))
    glow = maybe(rng, 0.7, 0.1, 0.9) * blur(matter, c.radius * spread(rng, 0.2, 1.5))
    haze = maybe(rng, 0.5, 0.03, 0.3) * np.maximum(c.texture(0.3, 3) + 1, 0)
    return np.asarray(0.05 + 0.5 * (matter + glow + haze + c.debris()))


def phase(c: Canvas) -> np.ndarray:
    rng = c.rng
    gaps = 1 - maybe(rng, 0.8, 0.2, 0.9) * _bell(c.distance, c.width(0.08, 0.25))
    matter = (c.matter() if rng.random() < 0.5 else c.inside * (1 + 0.06 * c.texture())) * gaps + c.debris()
    halo = blur(matter, c.radius * spread(rng, 0.15, 1.5)) * rng.uniform(0.3, 1.05)
    shine = maybe(rng, 0.4, 0.1, 0.7) * c.rim(w := c.width(0.06, 0.2), -w) * c.each(0.3)
    return np.asarray(0.55 + 0.45 * (halo - matter + shine))


def refractile(c: Canvas) -> np.ndarray:
    """Small, dense cells in phase contrast, near the limit of resolution: contacts barely show."""
    rng = c.rng
    gaps = 1 - maybe(rng, 0.8, 0.1, 0.7) * np.minimum(c.rim(c.width(0.08, 0.2)), 1.3)
    matter = (c.inside + rng.uniform(0, 1) * c.dome) * gaps * c.each(0.05) * (1 + 0.04 * c.texture(0.3, 1))
    matter = blur(matter / matter.max() + 0.3 * c.debris(), c.width(0.1, 0.28))
    halo = rng.uniform(0.3, 0.9) * blur(matter, c.width(0.3, 0.9)) + rng.uniform(0, 0.6) * blur(matter, c.width(1, 4))
    return np.asarray(
        0.4 * np.exp(rng.uniform(0.7, 2.5) * (halo - matter)) + spread(rng, 0.002, 0.02) * c.cloud(spread(rng, 0.5, 4))
    )


def dic(c: Canvas) -> np.ndarray:
    rng = c.rng
    height = blur(c.dome * c.each(0.2) + rng.uniform(0.05, 0.5) * c.matter() + 0.3 * c.debris(), c.width(0.02, 0.08))
    turn = rng.uniform(0, 2 * np.pi)
    slope = cv2.Sobel(height, -1, 1, 0) * float(np.cos(turn)) + cv2.Sobel(height, -1, 0, 1) * float(np.sin(turn))
    return np.asarray(0.5 + 0.35 * slope / (float(np.abs(slope).max()) + 1e-6) - maybe(rng, 0.5, -0.05, 0.12) * height)


def brightfield(c: Canvas) -> np.ndarray:
    """Slightly out of focus, so that the outline lies between a bright fringe and a dark one."""
    rng, width = c.rng, c.width(0.05, 0.22)
    way, shift = sign(rng, 0.6), rng.uniform(0, 1.5) * width
    inner, outer = c.rim(width * spread(rng, 0.8, 2), width + shift), c.rim(width, shift - width)
    fringes = rng.uniform(0.2, 1) * inner - outer + maybe(rng, 0.5, 0.1, 0.5) * c.rim(1.3 * width, shift - 3 * width)
    contact = _bell(c.distance, width) * (blur(c.inside, width) > 0.85)
    fringes = fringes * (1 - contact) - contact * rng.uniform(0.3, 1)
    body = c.inside * (rng.normal(0, 0.25) + spread(rng, 0.03, 0.3) * c.texture(0.1, 0.5)) + 0.7 * c.organelles()
    return np.asarray(0.5 + 0.22 * (way * fringes * blur(c.each(0.2), width) + body - c.debris()))


def membranes(c: Canvas) -> np.ndarray:
    rng = c.rng
    walls = c.rim(c.width(0.03, 0.2)) * np.exp(maybe(rng, 0.6, 0.1, 0.4) * c.texture(0.1, 0.3))
    fill = spread(rng, 0.02, 0.35) * c.each(0.35) * (1 + 0.4 * c.texture()) * (0.3 + 0.7 * c.inside)
    picture = walls + maybe(rng, 0.6, 0.2, 1.2) * blur(walls, c.radius / 3) + fill + 0.3 * np.abs(c.organelles())
    picture = 0.05 + 0.45 * (picture + c.debris())
    return np.asarray(picture if rng.random() < 0.75 else np.exp(-1.5 * picture))


def _section(c: Canvas) -> np.ndarray:
    """Cells in an electron micrograph: dark membranes, grainy cytoplasm and clusters of vesicles."""
    rng = c.rng
    grain = noise.fractal(rng, c.shape, spread(rng, 2, 6)) * rng.uniform(0.04, 0.13)
    vesicles = noise.veins(rng, c.shape, spread(rng, 3, 9)) * np.clip(c.cloud(1.2) - rng.uniform(0, 1), 0, 1)
    walls = np.minimum(c.rim(spread(rng, 1, 3)), 1.2) * rng.uniform(0.3, 0.6)
    return np.asarray(0.68 * c.each(rng.uniform(0.02, 0.2)) + grain - 0.35 * vesicles - walls)


def electron(c: Canvas) -> np.ndarray:
    return _section(c) + 0.15 * c.organelles()


def organelle(c: Canvas) -> np.ndarray:
    """Dense, folded bodies among the membranes of a section."""
    rng = c.rng
    cells = layouts.tiles(rng, c.shape[0], c.radius * spread(rng, 0.6, 2), wild=True)
    around = cells.labels.copy()
    if rng.random() < 0.7:  # each body lies inside a cell, often close to its membrane
        nearest, distance = layouts.nearest_label(c.labels)
        near = distance < c.radius * np.exp(0.8 * c.cloud(1.5)) * spread(rng, 0.15, 1)
        around[near] = nearest[near] + around.max()
    tissue = _section(Canvas(rng, cells._replace(labels=around)))
    period = c.width(0.05, 0.25)
    folds = noise.stripes(rng, c.shape, period) * np.clip(c.cloud(1) + 0.6, 0, 1) + 0.6 * c.texture(0.04, 0.15)
    slits = noise.veins(rng, c.shape, c.width(0.4, 1.2)) * np.clip(c.cloud(0.8) + 0.3, 0, 1) * (c.depth > 0.25)
    cristae = maybe(rng, 0.7, 0.15, 0.5) * (1.5 * slits - blur(slits, 2.5))
    body = rng.uniform(0.2, 0.55) * c.each(0.12) + rng.uniform(0.03, 0.13) * folds + cristae
    body = body - rng.uniform(0.05, 0.3) * c.rim(w := spread(rng, 1, 2.5), w) + 0.04 * noise.smooth(rng, c.shape, 1.5)
    return np.asarray(tissue + (body - tissue) * c.inside)


def solid(c: Canvas) -> np.ndarray:
    """Particles: shadows in transmission, or lit surfaces with bright edges under a scanning beam."""
    rng = c.rng
    ground = spread(rng, 0.005, 0.1) * c.texture(0.03, 1.5)
    rough = spread(rng, 0.01, 0.15) * c.texture(0.03, 0.6)
    if rng.random() < 0.45:
        mass = (c.dome if c.pile is None else c.pile) * c.each(rng.uniform(0.05, 0.35)) * (1 + 1.5 * rough)
        fringe = maybe(rng, 0.5, 0.03, 0.2) * c.rim(w := c.width(0.02, 0.07), -w)
        picture = 0.75 * np.exp(-spread(rng, 0.3, 2.5) * mass) + ground + fringe
        return np.asarray(picture if rng.random() < 0.8 else 1 - picture)
    turn, dome = rng.uniform(0, 2 * np.pi), blur(c.dome, c.radius / 8)
    slope = cv2.Sobel(dome, -1, 1, 0) * float(np.cos(turn)) + cv2.Sobel(dome, -1, 0, 1) * float(np.sin(turn))
    body = rng.uniform(0.4, 0.65) * c.each(rng.uniform(0.03, 0.2)) + rough + rng.uniform(-0.2, 0.3) * (dome - 0.7)
    body = body + maybe(rng, 0.7, 0, 0.25) * np.tanh(slope * c.radius / 10)
    body = body + maybe(rng, 0.7, 0.05, 0.3) * c.rim(w := c.width(0.02, 0.15), w)
    body = body * (1 - rng.uniform(0.1, 0.6) * _bell(c.distance, c.width(0.02, 0.08)))
    floor = (rng.uniform(0.08, 0.4) + ground) * (1 - maybe(rng, 0.5, 0.2, 0.9) * blur(c.inside, c.radius / 3))
    return np.asarray(floor + (body - floor) * c.inside)


def stain(rng: Rng, nuclei: np.ndarray, scale: float) -> np.ndarray:
    """A map of nuclear dye as stained tissue: two dyes absorb light, and gaps stay white."""
    shape = nuclei.shape
    gaps = np.clip((noise.fractal(rng, shape, scale * spread(rng, 1, 8)) + rng.uniform(0.3, 2)) * 3, 0.05, 1)
    grain = noise.texture(rng, shape, scale * spread(rng, 0.15, 0.7)) * rng.uniform(0.1, 0.4)
    tissue = gaps * np.maximum(1 + grain + 0.25 * noise.smooth(rng, shape, 3 * scale), 0) * rng.uniform(0.25, 1.1)
    first = nuclei * rng.uniform(0.6, 2) + tissue * rng.uniform(0.05, 0.5)
    second = tissue * (1 - rng.uniform(0, 0.7) * np.minimum(2 * nuclei, 1))
    dyes = np.abs(np.array([[0.65, 0.85, 0.35], [0.12, 0.8, 0.3]]) + rng.normal(0, 0.1, (2, 3))).astype(np.float32)
    if rng.random() < 0.2:
        dyes = rng.uniform(0.1, 1, (2, 3)).astype(np.float32)
    return np.asarray(np.exp(-first[..., None] * dyes[0] - second[..., None] * dyes[1]))


def histology(c: Canvas) -> np.ndarray:
    rng = c.rng
    chromatin = np.maximum(1 + rng.uniform(0.1, 0.4) * c.texture(0.12, 0.35) + 0.6 * c.organelles(), 0.1)
    hollow = 1 - np.clip(c.each(0.6) * maybe(rng, 0.6, 0.2, 0.6), 0, 0.85) * np.minimum(2.5 * c.depth, 1)
    nuclei = c.inside * c.each(0.3) * chromatin * hollow + maybe(rng, 0.6, 0.1, 0.5) * c.rim(
        w := c.width(0.08, 0.16), w
    )
    clearing = maybe(rng, 0.4, 0.2, 0.7) * np.minimum(c.rim(w := c.width(0.15, 0.4), -w), 1) * (1 - c.inside)
    picture = stain(rng, nuclei + 0.5 * c.debris(), c.radius)
    return np.asarray(picture + (1 - picture) * clearing[..., None])


def channels(c: Canvas) -> np.ndarray:
    """Two or three fluorescent markers, one of which may show nothing."""
    core = blur((c.depth > c.rng.uniform(0.35, 0.6)).astype(np.float32), c.radius / 10) * c.each(0.3) * 0.6
    first = membranes(c) if c.inside.mean() > 0.7 else fluorescence(c)
    others = [core, fluorescence(c), 0.1 + 0.03 * c.texture(0.05, 3)]
    picked = [first, *(others[i] for i in c.rng.permutation(3)[: c.rng.integers(1, 3)])]
    return np.dstack(picked)


def anything(c: Canvas) -> np.ndarray:
    """No instrument in particular: any mix of level, texture and outline may tell objects apart."""
    rng = c.rng
    level = maybe(rng, 0.8, 0.3, 1) * sign(rng) * c.matter()
    own = c.inside * c.texture(0.04, 0.3) * spread(rng, 0.03, 0.5)
    ground = (1 - c.inside) * c.texture(0.04, 1.5) * spread(rng, 0.02, 0.35)
    width = c.width()
    line = c.rim(width, rng.uniform(-1, 1) * width) * sign(rng) * rng.uniform(0 if level.any() else 0.4, 1)
    return np.asarray(0.5 + 0.25 * (level + own + ground + line))


def _surface(rng: Rng, shape: noise.Shape, scale: float, colour: np.ndarray) -> np.ndarray:
    grain = noise.texture(rng, shape, spread(rng, 1.5, 0.25 * scale + 2)) * spread(rng, 0.03, 0.4)
    shade = np.exp(grain + rng.uniform(0.05, 0.35) * noise.fractal(rng, shape, scale))
    return np.asarray(shade[..., None] * colour.astype(np.float32))


def _colour(rng: Rng) -> np.ndarray:
    return np.asarray(spread(rng, 0.12, 0.85) * np.exp(rng.normal(0, spread(rng, 0.08, 0.6), 3)))


def composite(c: Canvas) -> np.ndarray:
    """Objects made of several coloured, textured parts, on clutter."""
    rng = c.rng
    picture = _surface(rng, c.shape, c.radius, _colour(rng))
    if rng.random() < 0.5:
        picture = picture + rng.uniform(0.4, 1) * (noise.photograph(rng, c.shape, spread(rng, 0.5, 2)) - picture)
    for _ in range(rng.integers(0, 3)):
        region = noise.fractal(rng, c.shape, c.radius * spread(rng, 0.5, 8)) > rng.uniform(0, 1)
        cv2.copyTo(_surface(rng, c.shape, c.radius, _colour(rng)), region.view(np.uint8), picture)
    picture = blur(picture, maybe(rng, 0.5, 0.5, 3))
    for label in range(1, int(c.labels.max()) + 1):
        left, top, width, height = cv2.boundingRect((c.labels == label).view(np.uint8))
        if min(width, height) < 4:
            continue
        box, shape, colour = (slice(top, top + height), slice(left, left + width)), (height, width), _colour(rng)
        skin = _surface(rng, shape, c.radius, colour)
        if rng.random() < 0.3:
            skin = skin * (0.4 + 1.3 * noise.photograph(rng, shape, spread(rng, 0.5, 2)))
        for _ in range(rng.integers(0, 6)):
            part = noise.smooth(rng, shape, c.radius * spread(rng, 0.15, 2)) > rng.uniform(0, 1.5)
            tint = _colour(rng) if rng.random() < 0.5 else colour * spread(rng, 0.4, 2)
            cv2.copyTo(_surface(rng, shape, c.radius, tint), part.view(np.uint8), skin)
        lit = skin * (1 + rng.uniform(-0.15, 0.5) * (c.dome[box][..., None] - 0.7))
        np.copyto(picture[box], lit, where=(c.labels[box] == label)[..., None])
    return np.asarray(np.minimum(picture, 1) if rng.random() < 0.85 else picture.mean(2))
