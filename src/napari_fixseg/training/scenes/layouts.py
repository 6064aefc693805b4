"""Procedural arrangements of objects. Each takes a picture's size and a typical radius, and gives labels."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ...features.flow import pixel_grid, warp
from .noise import Rng, blur, maybe, smooth, spread, wobble

MOST = 250  # objects placed one by one in a picture


class Layout(NamedTuple):
    labels: np.ndarray  # uint16
    radius: float
    pile: np.ndarray | None = None  # summed thickness, where objects lie over each other


def nearest_label(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's nearest nonzero label, and how far away that is."""
    distance, index = cv2.distanceTransformWithLabels(
        (seeds == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.append(seeds.dtype.type(0), seeds[seeds > 0])[index], distance


def bent(rng: Rng, labels: np.ndarray, scale: float, amount: float) -> np.ndarray:
    return warp(labels, pixel_grid(labels.shape) + wobble(rng, labels.shape, scale, amount * scale))


def scatter(
    rng: Rng, size: int, radius: float, variety: float, spacing: float, fewest: float = 0.04
) -> list[tuple[np.ndarray, float]]:
    """Centres and radii, from a few strays to a crowd, loose or in clumps."""
    count = int(np.clip(spread(rng, fewest, 1.3) * size**2 / (np.pi * radius**2), 1, MOST))
    clumping = maybe(rng, 0.7, 0.3, 1.0)
    centres, radii = [rng.uniform(0.3, 0.7, 2) * size], [radius]
    for _ in range(2 * count - 2):
        own, centre = radius * float(np.exp(variety * rng.normal())), rng.uniform(0, size, 2)
        if rng.random() < clumping:
            beside, angle = rng.integers(len(radii)), rng.uniform(0, 2 * np.pi)
            step = (own + radii[beside]) * rng.uniform(spacing, max(spacing, 1.0) + 0.05)
            centre = centres[beside] + step * np.array([np.sin(angle), np.cos(angle)])
        if (np.hypot(*(np.array(centres) - centre).T) >= spacing * (own + np.array(radii))).all():
            centres.append(centre)
            radii.append(own)
        if len(radii) >= count:
            break
    return list(zip(centres, radii, strict=True))


def _outline(rng: Rng, roughness: float, corners: int) -> np.ndarray:
    """Relative radius at 129 angles round a closed curve."""
    angle = np.linspace(0, 2 * np.pi, 129)
    if corners:
        normals = (np.arange(corners) + rng.normal(0, roughness, corners)) * 2 * np.pi / corners
        reach = 0.9 * np.exp(rng.normal(0, roughness, corners))
        return np.asarray(1 / np.maximum((np.cos(angle[:, None] - normals) / reach).max(1), 0.65))
    order = np.arange(2, 9)[:, None]
    heights = rng.normal(0, roughness, (7, 1)) * (2 / order) ** rng.uniform(1.3, 3)
    waves = heights * np.cos(order * angle + rng.uniform(0, 7, (7, 1)))
    return np.asarray(np.exp(waves.sum(0)).clip(0.4, 1.5))


def blobs(
    rng: Rng, size: int, radius: float, *, piled: bool = False, round_: bool = False, spacing: float = 0.0
) -> Layout:
    """Rounded objects that press against each other or, if `piled`, hard ones that hide each other."""
    labels, pile = np.zeros((size, size), np.uint16), np.zeros((size, size), np.float32)
    best = np.ones((size, size), np.float32)
    roughness = spread(rng, 0.01, 0.05 if round_ else 0.22)
    stretch = spread(rng, 0.03, 0.2 if round_ else 0.7)
    corners = int(rng.choice([0, 0, 0, 4, 4, 3, 5, 6, 6, 8])) if piled else 0
    variety = rng.uniform(0.05, 0.4 if rng.random() < 0.8 else 0.7)
    places = scatter(rng, size, radius, variety, spacing or rng.uniform(0.68, 1.05))
    for label, (centre, own) in enumerate(places, 1):
        long, turn = float(np.exp(min(0.9, abs(rng.normal(0, stretch))))), rng.uniform(0, np.pi)
        low, high = (np.clip(centre + way * 1.55 * own * long, 0, size).astype(int) for way in (-1, 1))
        box = slice(low[0], high[0]), slice(low[1], high[1])
        rows = (np.arange(low[0], high[0]) - centre[0]).astype(np.float32)[:, None]
        cols = (np.arange(low[1], high[1]) - centre[1]).astype(np.float32)
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        u, v = (rows * cos + cols * sin) / long, (cols * cos - rows * sin) * long
        outline = _outline(rng, roughness, corners)
        rho = np.sqrt(u * u + v * v) / (own * np.interp(np.arctan2(u, v), np.linspace(-np.pi, np.pi, 129), outline))
        labels[box][rho < (1 if piled else best[box])] = label
        best[box] = np.minimum(best[box], rho)
        pile[box] += np.clip(1 - rho**2, 0, 1) ** (0.15 if corners else 0.5) * (own / radius)
    return Layout(labels, radius, pile if piled else None)


def particles(rng: Rng, size: int, radius: float) -> Layout:
    return blobs(rng, size, radius, piled=True, round_=rng.random() < 0.5)


def apart(rng: Rng, size: int, radius: float) -> Layout:
    return blobs(rng, size, radius, spacing=spread(rng, 0.9, 2.5))


def buds(rng: Rng, size: int, radius: float) -> Layout:
    """Smooth ovals that barely touch, many with a smaller one at their side."""
    labels = blobs(rng, size, radius, round_=True, spacing=rng.uniform(0.85, 1.05)).labels
    nearest, distance = nearest_label(labels)
    for label in range(int(labels.max()) + 1, 2 * min(int(labels.max()), 25) + 1):
        own = radius * rng.uniform(0.3, 0.8)
        free = np.argwhere(np.abs(distance[::2, ::2] - 0.85 * own) < 0.6) * 2
        if len(free):
            row, col = free[rng.integers(len(free))]
            bud = cv2.circle(np.zeros(labels.shape, np.uint8), (int(col), int(row)), round(own), (1,), -1).view(bool)
            if (labels[bud] > nearest.max()).sum() == 0:
                labels[bud & (labels == 0)] = label
    return Layout(labels, radius)


def rods(rng: Rng, size: int, radius: float) -> Layout:
    """Bacteria or worms of half-width `radius`: alone, or side by side and end to end in a colony."""
    seeds, room = np.zeros((size, size), np.uint16), np.zeros((size, size), np.uint8)
    length, pitch = radius * spread(rng, 2, 13), radius * rng.uniform(1.85, 2.5)
    order, count = maybe(rng, 0.8, 0.6, 1.0), int(spread(rng, 4, MOST))
    placed: list[tuple[np.ndarray, float, float]] = []
    for _ in range(6 * count):
        centre, turn, own = rng.uniform(0.15, 0.85, 2) * size, rng.uniform(0, np.pi), length * spread(rng, 0.55, 1.5)
        if placed and rng.random() < order:
            centre, turn, other = placed[rng.integers(len(placed))]
            along, way = np.array([np.cos(turn), np.sin(turn)]), rng.choice([-1, 1])
            if rng.random() < 0.4:
                centre = centre + along * way * ((own + other) / 2 + pitch * rng.uniform(0.85, 1.05))
            else:
                centre = centre + along[::-1] * (-way, way) * pitch * 1.05 + along * rng.normal(0, own / 3)
            turn += rng.normal(0, 0.1)
        line = np.rint(centre + np.linspace(-own / 2, own / 2, 7)[:, None] * (np.cos(turn), np.sin(turn))).astype(int)
        if line.min() < 0 or line.max() >= size or room[line[:, 1], line[:, 0]].any():
            continue
        placed.append((centre, turn, own))
        ends = line[0].tolist(), line[-1].tolist()
        cv2.line(seeds, *ends, (len(placed),))
        cv2.line(room, *ends, (1,), max(1, round(1.5 * pitch)))
        if len(placed) >= count:
            break
    nearest, distance = nearest_label(bent(rng, seeds, 2 * length + 4 * radius, rng.uniform(0.0, 0.1)))
    widths = radius * np.exp(rng.normal(0, 0.05, len(placed) + 1))
    return Layout(nearest * (distance < widths[nearest]), 1.4 * radius)


def colony(rng: Rng, size: int, radius: float) -> Layout:
    """Rods of half-width `radius`, pressed together in lanes. The lanes of each patch run their own way."""
    seeds, room = np.zeros((size, size), np.uint16), np.zeros((size, size), np.uint8)
    length, pitch, count = radius * spread(rng, 3, 9), radius * rng.uniform(1.8, 2.15), 0
    turn, reach = rng.uniform(0, np.pi), min(0.4 * size, radius * spread(rng, 3, 22))
    for patch in range(rng.integers(1, 5)):
        centre = size / 2 + rng.normal(0, 0.6 * reach, 2) * (patch > 0)
        turn += rng.normal(0, 0.6)
        along, drawn = np.array([np.cos(turn), np.sin(turn)]), np.zeros_like(room)
        for across in np.arange(-0.8 * reach, 0.8 * reach, pitch):
            chord = 1.3 * np.sqrt(reach**2 - across**2)
            at = -chord + rng.uniform(0, length / 2)
            while at < chord - length / 3:
                own = length * spread(rng, 0.55, 1.4)
                line = centre + along[::-1] * (-across, across) + np.linspace(at, at + own, 9)[:, None] * along
                line, at = line.round().astype(int), at + own + radius * rng.uniform(1.6, 2.1)
                line = line[((line >= 0) & (line < size)).all(1)]
                line = line[room[line[:, 1], line[:, 0]] == 0]
                if len(line) >= 4 and np.hypot(*(line[-1] - line[0])) < own * len(line) / 8:
                    count += 1
                    cv2.line(seeds, line[0].tolist(), line[-1].tolist(), (count,))
                    cv2.line(drawn, line[0].tolist(), line[-1].tolist(), (1,), round(1.7 * pitch))
        room |= drawn
    nearest, distance = nearest_label(bent(rng, seeds, length * spread(rng, 1, 3), rng.uniform(0.02, 0.11)))
    return Layout(nearest * (distance < radius), 1.4 * radius)


def tiles(rng: Rng, size: int, radius: float, *, wild: bool = False) -> Layout:
    """A sheet of cells with no space between them; `wild` ones vary in size and bulge, as in a section."""
    stretch = spread(rng, 1, 2.2)
    wide = int(size * stretch)
    step = 1.8 * radius * stretch**0.5
    grid = pixel_grid((int(size / step) + 2, int(wide / step) + 2))
    grid[::2, :, 0] += 0.5
    points = ((grid + rng.normal(0, rng.uniform(0.12, 0.4), grid.shape)) * step).reshape(-1, 2).astype(int)
    points = points[((points >= 0) & (points < (wide, size))).all(1)]
    keep = smooth(rng, (size, wide), 4 * step)[points[:, 1], points[:, 0]] + rng.normal(size=len(points))
    points = points[keep >= np.quantile(keep, rng.uniform(0.2, 0.7) if wild else maybe(rng, 0.5, 0, 0.3))]
    seeds = np.zeros((size, wide), np.uint16)
    for label, point in enumerate(points.tolist(), 1):
        cv2.circle(seeds, point, int(step * rng.random() ** 4 * (1.2 if wild else 0.3)), (label,), -1)
    labels = cv2.resize(nearest_label(seeds)[0], (size, size), interpolation=cv2.INTER_NEAREST)
    labels = bent(rng, labels, 6 * radius, rng.uniform(0, 0.13))
    labels = bent(
        rng, labels, radius * spread(rng, 0.7, 2), rng.uniform(0.08, 0.2) if wild else maybe(rng, 0.5, 0, 0.15)
    )
    if not wild and rng.random() < 0.25:
        outside = np.unique(labels[smooth(rng, labels.shape, size / 2) > 0.7])
        labels[np.isin(labels, outside)] = 0
    return Layout(labels, radius)


def _limbs(rng: Rng, size: int, centre: np.ndarray, radius: float, taper: float) -> np.ndarray:
    """A body with arms that thin to `taper` of their first width."""
    mask = np.zeros((size, size), np.uint8)
    axis = rng.uniform(0, np.pi)
    half_axes = round(radius * rng.uniform(0.7, 1.3)), round(radius * rng.uniform(0.35, 0.9))
    cv2.ellipse(mask, centre.astype(int).tolist(), half_axes, np.degrees(axis), 0, 360, (1,), -1)
    for arm in range(rng.integers(0, 7)):
        turn = axis + np.pi * arm + rng.normal(0, 0.25 if arm < 2 else 1.2)
        at, width = centre + rng.normal(0, 0.2 * radius, 2), radius * rng.uniform(0.4, 1.2)
        step = radius * spread(rng, 0.12, 0.5)
        for part in range(8):
            turn += rng.normal(0, 0.17)
            to = at + step * np.array([np.cos(turn), np.sin(turn)])
            thickness = max(2, round(width * taper ** (part / 7)))
            cv2.line(mask, at.astype(int).tolist(), to.astype(int).tolist(), (1,), thickness)
            at = to
    return np.asarray(mask.view(bool) | (blur(mask.astype(np.float32), 0.2 * radius) > 0.42))


def spreading(rng: Rng, size: int, radius: float) -> Layout:
    """Adherent cells, with protrusions."""
    labels, taper = np.zeros((size, size), np.uint16), spread(rng, 0.06, 0.6)
    for label, (centre, own) in enumerate(scatter(rng, size, 1.6 * radius, 0.25, 0.75)[:30], 1):
        labels[_limbs(rng, size, centre, own / 1.6, taper) & (labels == 0)] = label
    return Layout(bent(rng, labels, 0.6 * radius, rng.uniform(0, 0.2)), 0.8 * radius)


def things(rng: Rng, size: int, radius: float) -> Layout:
    """A few large objects of any shape, as in a photograph."""
    labels = np.zeros((size, size), np.uint16)
    count = int(rng.integers(1, 4))
    for label in range(1, count + 1):
        centre = rng.uniform(0.35, 0.65, 2) * size if label == count else rng.uniform(0, size, 2)
        own = radius * spread(rng, 0.7, 1.3)
        if rng.random() < 0.6:
            labels[_limbs(rng, size, centre, 0.75 * own, spread(rng, 0.2, 1))] = label
        else:
            angle = np.linspace(0, 2 * np.pi, 129) + rng.uniform(0, 7)
            ring = _outline(rng, spread(rng, 0.05, 0.35), int(rng.choice([0, 0, 4, 5]))) * own
            corners = centre + np.stack([np.cos(angle), np.sin(angle)], 1) * ring[:, None] * rng.uniform(0.6, 1.3, 2)
            cv2.fillPoly(labels, [corners.astype(np.int32)], (label,))
    return Layout(bent(rng, labels, radius * spread(rng, 0.1, 0.6), rng.uniform(0, 0.2)), radius)
