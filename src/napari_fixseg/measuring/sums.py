"""The sums that all measurements come from. Those of an object's parts add up to those of the whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..arrays import MAX_LABEL, as_ids
from ..arrays.grid import Box, tile_shape
from ..arrays.tiles import regions, stored_boxes
from ..progress import Progress
from .boundary import Boundary
from .tiles import Series

TILE = 2**23  # pixels read at once
BLOCK = 2**19  # pixels worked on at once, which stay in the processor's cache
PER_FRAME = MAX_LABEL + 1


class Sums(NamedTuple):
    """The last axis of each runs over objects. Coordinates are in pixels."""

    key: np.ndarray  # frame * PER_FRAME + label
    pixels: np.ndarray
    centre: np.ndarray  # (axes, objects)
    scatter: np.ndarray  # (axes, axes, objects), about the centre
    at_border: np.ndarray
    boundary: np.ndarray
    finite: np.ndarray  # (channels, objects), as are the rest
    total: np.ndarray
    squares: np.ndarray  # about the mean
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def empty(cls, axes: int, channels: int) -> Sums:
        whole, shapes = np.zeros(0, np.int64), [(axes, 0), (axes, axes, 0)]
        centre, scatter = map(np.zeros, shapes)
        return cls(whole, whole, centre, scatter, np.zeros(0, bool), np.zeros(0), *np.zeros((5, channels, 0)))


class _Groups:
    """The stretches of equal values in sorted keys."""

    def __init__(self, keys: np.ndarray) -> None:
        self.first = np.flatnonzero(np.diff(keys, prepend=-1))
        self.lengths = np.diff(self.first, append=len(keys))

    def reduce(self, values: np.ndarray, how: np.ufunc = np.add) -> np.ndarray:
        return how.reduceat(values, self.first, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths, axis=-1)

    def moments(self, count: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The count and centre of each group, and the scatter of its members' centres."""
        whole = self.reduce(count)
        middle = self.reduce(centre * count) / whole
        away = centre - self.spread(middle)
        return whole, middle, self.reduce(away[:, None] * (away * count))


def _merged(parts: Sequence[Sums]) -> Sums:
    """A single entry for each key, in order."""
    order = np.argsort(np.concatenate([part.key for part in parts]), kind="stable")
    part = Sums(*(np.concatenate(values, axis=-1)[..., order] for values in zip(*parts, strict=True)))
    groups = _Groups(part.key)
    count, centre, scatter = groups.moments(part.pixels, part.centre)
    finite, total = groups.reduce(part.finite), groups.reduce(part.total)
    away = part.total / part.finite.clip(1) - groups.spread(total / finite.clip(1))
    return Sums(
        part.key[groups.first],
        count,
        centre,
        scatter + groups.reduce(part.scatter),
        groups.reduce(part.at_border, np.logical_or),
        groups.reduce(part.boundary),
        finite,
        total,
        groups.reduce(part.squares + part.finite * away**2),
        groups.reduce(part.least, np.fmin),
        groups.reduce(part.most, np.fmax),
    )


def _intensities(values: np.ndarray, first: np.ndarray, count: np.ndarray) -> list[np.ndarray]:
    """The last five sums, from one channel's pixels in order of objects."""
    finite, wrong = count, None
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        wrong = ~np.isfinite(values)
        values = np.where(wrong, np.nan, values)
        finite = count - np.add.reduceat(wrong, first)
    least, most = np.fmin.reduceat(values, first), np.fmax.reduceat(values, first)
    values = values.astype(float)
    if wrong is not None:
        values[wrong] = 0
    total = np.add.reduceat(values, first)
    values -= np.repeat(total / finite.clip(1), count)
    if wrong is not None:
        values[wrong] = 0
    return [finite, total, np.add.reduceat(np.square(values, out=values), first), least, most]


def _of_block(
    labels: np.ndarray,
    exits: np.ndarray,
    boundary: Boundary,
    channels: Sequence[np.ndarray],
    origin: np.ndarray,
    shape: Sequence[int],
) -> Sums:
    """Of a block at `origin` in labels of `shape`. Shapes come from runs along rows, far fewer than the pixels."""
    flat = labels.ravel()
    begins = np.empty(flat.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:])
    begins[:: labels.shape[-1]] = True
    start = np.flatnonzero(begins)
    length, ids = np.diff(start, append=flat.size), as_ids(flat[start], "labels")
    kept = np.flatnonzero(ids)
    key = (start[kept] // labels[0].size + origin[0]) * PER_FRAME + ids[kept]
    order = np.argsort(key, kind="stable")
    key, start, length = key[order], start[kept[order]], length[kept[order]]

    groups, at = _Groups(key), np.array(np.unravel_index(start, labels.shape)[1:], float) + origin[1:, None]
    at_border = (at == 0).any(0)
    at[-1] += length - 1
    at_border |= (at + 1 == np.array(shape[1:])[:, None]).any(0)
    at[-1] -= (length - 1) / 2
    count, centre, scatter = groups.moments(length, at)
    scatter[-1, -1] += groups.reduce(length * (length**2 - 1) / 12)

    before = np.cumsum(length) - length
    pixels, first = np.repeat(start - before, length), before[groups.first]
    pixels += np.arange(len(pixels))
    sizes = np.add.reduceat(boundary.sizes.take(exits.take(pixels)), first)
    found = np.array([_intensities(channel.take(pixels), first, count) for channel in channels], float)
    found = found.reshape(len(channels), 5, len(first)).swapaxes(0, 1)
    return Sums(key[groups.first], count, centre, scatter, groups.reduce(at_border, np.logical_or), sizes, *found)


def _of_tile(labels: Series, images: Sequence[Series], boundary: Boundary, tile: Box) -> Iterator[Sums]:
    start, stop = np.array([(side.start, side.stop) for side in tile]).T
    wanted = np.array([start - boundary.before, stop + boundary.after])
    held = wanted.clip(0, labels.shape)
    padded = labels.pixels[(0, *map(slice, *held.tolist()))]
    if not padded.any():
        return
    padded = np.pad(padded, np.abs(wanted - held).T)
    channels = [channel for image in images for channel in np.asarray(image.pixels[(slice(None), *tile)])]
    shape = (stop - start).tolist()
    for block in regions(shape, tile_shape(shape, [1] * (len(shape) - 1) + shape[-1:], BLOCK)):
        inner = tuple(slice(side.start + by, side.stop + by) for side, by in zip(block, boundary.before, strict=True))
        if padded[inner].any():
            origin, pixels = start + [side.start for side in block], [channel[block] for channel in channels]
            yield _of_block(padded[inner], boundary.exits(padded, inner), boundary, pixels, origin, labels.shape)


def sums_of(labels: Series, images: Sequence[Series], basis: np.ndarray, progress: Progress | None) -> Iterator[Sums]:
    """Of every object, for a few frames at a time. There is always at least one item."""
    boundary, channels = Boundary(basis), sum(image.channels for image in images)
    chunks = np.max([series.chunks for series in (labels, *images)], axis=0).tolist()
    sides = tile_shape(labels.shape, chunks, TILE // max(1, channels // 2))
    stored = [box[1:] for box in stored_boxes(labels.pixels) or ()]
    boxes, done = [*regions(labels.shape, sides, stored or None)], 0
    for _, tiles in groupby(boxes, lambda tile: tile[0]):
        parts = [Sums.empty(len(basis), channels)]
        for tile in tiles:
            parts += _of_tile(labels, images, boundary, tile)
            if sum(len(part.key) for part in parts[1:]) > BLOCK + len(parts[0].key):  # objects in very many pieces
                parts = [_merged(parts)]
            done += 1
            if progress:
                progress(done, len(boxes))
        yield _merged(parts)
