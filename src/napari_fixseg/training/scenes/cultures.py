"""Cultured cells: flat, touching and granular, with nuclei and faint margins, under the usual optics."""

from __future__ import annotations

import cv2
import numpy as np

from ...features.masks import depth, masks_of
from . import noise
from .layouts import Layout, bent, nearest_label, scatter
from .looks import Canvas, stain
from .noise import Rng, blur, maybe, sign, spread

ANGLES = np.linspace(-np.pi, np.pi, 129)
REACH = 3.2  # radii, to the tip of the longest protrusion


def _cusped(rng: Rng, spikiness: float, polar: bool) -> np.ndarray:
    """Relative radius round a cell whose edge sags between the points where it holds on."""
    count = int(rng.integers(2, 8))
    tips = rng.uniform(-np.pi, np.pi, count)
    if polar:
        tips[:2] = rng.normal((0, np.pi), 0.15)
    away = np.abs((ANGLES - tips[:, None] + np.pi) % (2 * np.pi) - np.pi)
    spikes = rng.uniform(0.2, 1, (count, 1)) * np.exp(-away / rng.uniform(0.08, 0.45, (count, 1)))
    fan = maybe(rng, 0.4, 0.1, 0.5) * np.clip(3 * np.cos(ANGLES - rng.uniform(0, 7)) - 1.5, 0, 1)
    return np.asarray(0.8 + spikiness * spikes.max(0) + fan)


def culture(rng: Rng, size: int, radius: float) -> Layout:
    """From a few spindles to a confluent sheet. `pile` marks the cells that have rounded up."""
    labels, best = np.zeros((size, size), np.uint16), np.ones((size, size), np.float32)
    spikiness, stretch, rounded = spread(rng, 0.15, 1.6), spread(rng, 0.1, 0.7), maybe(rng, 0.6, 0.02, 0.2)
    grain, order = noise.smooth(rng, (size + 1, size + 1), 9 * radius), rng.random()
    places = scatter(rng, size, radius, rng.uniform(0.1, 0.35), rng.uniform(0.65, 1.2), fewest=0.15)
    balls = np.r_[False, rng.random(len(places)) < rounded]
    for label, (centre, own) in enumerate(places, 1):
        long = float(np.exp(min(0.9, abs(rng.normal(stretch, stretch / 2)))))
        turn = grain[tuple(centre.clip(0, size).astype(int))] + rng.normal(0, 0.15 + 2 * order**2)
        outline = _cusped(rng, spikiness, long > 1.3)
        if balls[label]:
            long, outline = rng.uniform(1, 1.1), np.full(len(ANGLES), rng.uniform(0.5, 0.7))
        reach = own * min(REACH, long * outline.max())
        (top, left), (bottom, right) = (np.clip(centre + way * reach, 0, size).astype(int) for way in (-1, 1))
        box = slice(top, bottom), slice(left, right)
        rows, cols = (np.ogrid[box][axis] - centre[axis] for axis in range(2))
        u, v = (rows * np.cos(turn) + cols * np.sin(turn)) / long, (cols * np.cos(turn) - rows * np.sin(turn)) * long
        rho = np.hypot(u, v) / (own * np.interp(np.arctan2(v, u), ANGLES, outline))
        rho = np.where(rho < 1, 0.1 * rho, rho) if balls[label] else rho
        labels[box][rho < best[box]] = label
        best[box] = np.minimum(best[box], rho)
    if rng.random() < 0.4 and labels.any():  # spread until they meet
        nearest, distance = nearest_label(labels * ~balls[labels])
        meeting = blur((labels > 0).astype(np.float32), 0.7 * radius) > rng.uniform(0.05, 0.55)
        labels = np.where((labels == 0) & meeting & (distance < 1.5 * radius), nearest, labels)
    labels = bent(rng, labels, 3 * radius, rng.uniform(0, 0.12))
    labels = bent(rng, labels, 0.5 * radius, rng.uniform(0, 0.15))
    return Layout(labels, radius, balls[labels].astype(np.float32))


def nuclei_of(rng: Rng, cells: np.ndarray) -> np.ndarray:
    """An oval in the thickest part of each cell, along its axis, under the cell's label."""
    nuclei, share = np.zeros_like(cells), rng.uniform(0.45, 0.8)
    for label, (box, mask) in masks_of(cells).items():
        depths, moments = depth(mask), cv2.moments(mask.view(np.uint8))
        row, col = np.unravel_index(blur(depths, 1.5).argmax(), mask.shape)
        turn = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2) + rng.normal(0, 15)
        width = 2 * share * float(depths.max()) * rng.uniform(0.8, 1.1)
        centre = float(col + rng.normal(0, width / 12)), float(row + rng.normal(0, width / 12))
        oval = np.zeros(mask.shape, np.uint8)
        cv2.ellipse(oval, (centre, (width * rng.uniform(1.05, 1.6), width), float(turn)), (1,), -1)
        nuclei[box][oval.view(bool) & (depths > 1.5)] = label
    return nuclei


class Cells:
    """What the cells of a layout are made of, as maps that each kind of optics shows in its own way."""

    def __init__(self, c: Canvas, nuclei: np.ndarray) -> None:
        rng, self.c = c.rng, c
        self.balls = np.zeros(c.shape, np.float32) if c.pile is None else blur(c.pile * c.dome, 0.7)
        self.nucleus = blur((nuclei > 0).astype(np.float32), c.width(0.02, 0.06)) * (self.balls < 0.1)
        self.envelope = 4 * self.nucleus * (1 - self.nucleus)
        self.nucleoli = noise.spots(rng, c.shape, max(1.5, c.width(0.12, 0.25))) * self.nucleus**4
        near = np.minimum(2.5 * blur(self.nucleus, c.radius * rng.uniform(0.2, 0.5)), 1)
        cytoplasm = c.inside * (1 - self.nucleus) * np.minimum(3 * c.depth, 1)
        crowded = cytoplasm * (near + rng.uniform(0.05, 0.6))
        self.granules = crowded * c.texture(0.04, 0.16) * spread(rng, 0.04, 0.35)
        self.granules += crowded * noise.spots(rng, c.shape, c.width(0.05, 0.2)) * maybe(rng, 0.6, 0.2, 1) * sign(rng)
        self.granules += c.inside * noise.fibres(rng, c.shape, c.width(0.04, 0.12)) * maybe(rng, 0.4, 0.02, 0.1)
        self.ruffles = c.rim(w := c.width(0.03, 0.1), w) * np.clip(c.cloud(0.7) + rng.uniform(-0.8, 0.6), 0, 1.5)
        self.contacts = c.rim(c.width(0.03, 0.1)) * (blur(c.inside, 1.5) > 0.9)
        margin = spread(rng, 0.08, 0.6) * np.exp(rng.uniform(0, 0.5) * c.cloud(1))
        body = rng.uniform(0.2, 1) * c.depth ** rng.uniform(0.5, 1.5) + rng.uniform(0, 0.6) * near * c.dome
        self.body = (c.inside * margin + body) * c.each(rng.uniform(0.05, 0.35)) * spread(rng, 0.3, 1)

    def thickness(self) -> np.ndarray:
        """The optical path through each pixel."""
        rng = self.c.rng
        nucleus = rng.uniform(-0.35, 0.2) * self.nucleus + rng.uniform(0.1, 0.8) * self.nucleoli
        nucleus += maybe(rng, 0.6, 0.05, 0.3) * self.envelope
        flat = self.body * (1 - rng.uniform(0.1, 0.9) * np.minimum(self.contacts, 1))
        details = self.granules + maybe(rng, 0.7, 0.1, 0.6) * self.ruffles + 0.7 * self.c.debris()
        return np.asarray(flat + nucleus + details + rng.uniform(0.7, 2) * self.balls)

    def dirt(self) -> np.ndarray:
        """Scratches, dust out of focus and the grain of the dish."""
        c = self.c
        return np.asarray(spread(c.rng, 0.002, 0.025) * c.texture(0.05, 2) + maybe(c.rng, 0.3, 0, 0.04) * c.cloud(3))


def phase(cells: Cells) -> np.ndarray:
    c, rng, path = cells.c, cells.c.rng, cells.thickness()
    shift = path - rng.uniform(0.6, 1) * blur(path, c.width(0.08, 0.6)) - rng.uniform(0, 0.25) * blur(path, c.radius)
    halo = c.rim(w := c.width(0.04, 0.14), -rng.uniform(0.3, 1.2) * w) * np.minimum(2 * blur(path, 3 * w), 1.5) ** 2
    shine = maybe(rng, 0.7, 0.05, 0.4) * halo + maybe(rng, 0.7, 0.05, 0.35) * cells.contacts
    shine += rng.uniform(0.2, 1.2) * blur(cells.balls * (1.1 - cells.balls) * 3, c.width(0.04, 0.12))
    return np.asarray(0.4 * np.exp(-rng.uniform(0.6, 1.8) * np.tanh(shift)) + 0.7 * shine + cells.dirt())


def dic(cells: Cells) -> np.ndarray:
    c, turn = cells.c, cells.c.rng.uniform(0, 2 * np.pi)
    path = blur(cells.thickness(), c.width(0.02, 0.07))
    slope = cv2.Sobel(path, -1, 1, 0) * float(np.cos(turn)) + cv2.Sobel(path, -1, 0, 1) * float(np.sin(turn))
    return np.asarray(0.5 + 0.4 * np.tanh(slope / (5 * float(slope.std()) + 1e-6)) + cells.dirt())


def brightfield(cells: Cells) -> np.ndarray:
    c, path = cells.c, cells.thickness()
    fringes = blur(path, w := c.width(0.03, 0.1)) - blur(path, 1.8 * w)
    fringes = 0.35 * sign(c.rng) * np.tanh(fringes / (5 * float(fringes.std()) + 1e-6))
    return np.asarray(0.6 + fringes - maybe(c.rng, 0.5, 0, 0.1) * path + cells.dirt())


def _marker(cells: Cells) -> np.ndarray:
    rng = cells.c.rng
    level = cells.body * np.maximum(1 + cells.granules + rng.uniform(-0.9, 0.8) * cells.nucleus, 0.03) + cells.balls
    level += maybe(rng, 0.4, 0.2, 1) * (cells.ruffles + cells.contacts)
    return np.asarray(0.04 + 0.5 * (level + maybe(rng, 0.6, 0, 0.5) * blur(level, cells.c.radius / 2)))


def _dna(cells: Cells) -> np.ndarray:
    c = cells.c
    chromatin = 1 + c.rng.uniform(0.05, 0.25) * c.texture(0.05, 0.15) + c.rng.uniform(-0.6, 0.6) * cells.nucleoli
    return np.asarray(0.6 * (cells.nucleus + cells.balls**4) * c.each(0.25) * np.maximum(chromatin, 0.1))


def fluorescence(cells: Cells) -> np.ndarray:
    rng = cells.c.rng
    if rng.random() < 0.5:
        return np.asarray(_marker(cells) + maybe(rng, 0.4, 0.3, 2) * _dna(cells))
    first = _marker(cells) if rng.random() < 0.75 else phase(cells)
    return np.dstack([first, _dna(cells), _marker(cells)][: rng.integers(2, 4)])


def smear(cells: Cells) -> np.ndarray:
    rng = cells.c.rng
    picture = stain(rng, 1.5 * _dna(cells), cells.c.radius / 2) ** rng.uniform(0.5, 1)
    return np.asarray(picture * np.exp(-_marker(cells)[..., None] * rng.uniform(0.2, 1.5, 3)))


OPTICS = (*[phase] * 6, dic, dic, brightfield, brightfield, *[fluorescence] * 4, smear)
