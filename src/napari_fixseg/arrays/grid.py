"""The arithmetic of indices and chunks."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

Box = tuple[slice, ...]  # a slice for each axis, inside the array and with no negative step
Shape = tuple[int, ...]
Place = tuple[int, ...]  # of a chunk, counted in chunks


def parse_index(index: Any, shape: Shape) -> tuple[Box, tuple[Any, ...]]:
    """The box that a basic NumPy index touches, and the index that makes the result of that box."""
    index = index if isinstance(index, tuple) else (index,)
    spare = len(shape) - sum(item is not None and item is not ... for item in index)
    dots = [at for at, item in enumerate(index) if item is ...]
    if spare < 0 or len(dots) > 1:
        raise IndexError(f"Too many indices for an array of shape {shape}.")
    at = dots[0] if dots else len(index)
    box: list[slice] = []
    after: list[Any] = []
    for item in (*index[:at], *[slice(None)] * spare, *index[at + 1 :]):
        if item is None:
            after.append(None)
        elif isinstance(item, slice):
            steps = range(shape[len(box)])[item]
            forward = steps if steps.step > 0 else steps[::-1]
            box.append(slice(forward[0], forward[-1] + 1, forward.step) if steps else slice(0, 0, 1))
            after.append(slice(None, None, 1 if steps.step > 0 else -1))
        else:
            one = range(shape[len(box)])[operator.index(item)]
            box.append(slice(one, one + 1, 1))
            after.append(0)
    return tuple(box), tuple(after)


def ranges(box: Box) -> list[range]:
    return [range(side.start, side.stop, side.step or 1) for side in box]


def extent(box: Box) -> Shape:
    return tuple(map(len, ranges(box)))


def chunk_counts(shape: Sequence[int], chunks: Sequence[int]) -> Shape:
    return tuple(-(-length // side) for length, side in zip(shape, chunks, strict=True))


def chunk_box(place: Sequence[int], chunks: Sequence[int], shape: Sequence[int]) -> Box:
    """The part of an array that a chunk holds."""
    return tuple(slice(i * n, min((i + 1) * n, end)) for i, n, end in zip(place, chunks, shape, strict=True))


def chunks_in(box: Box, chunks: Sequence[int]) -> Iterator[tuple[Place, Box, Box]]:
    """The chunks that a box meets: each one's place, its part of the box, and where in the chunk that is."""
    for parts in product(*map(_along_axis, ranges(box), chunks)):
        place, outer, inner = zip(*parts, strict=True)
        yield place, outer, inner


def _along_axis(taken: range, chunk: int) -> Iterator[tuple[int, slice, slice]]:
    first = 0
    while first < len(taken):
        number, start = divmod(taken[first], chunk)
        count = min(len(taken) - first, -((start - chunk) // taken.step))
        yield number, slice(first, first + count), slice(start, start + (count - 1) * taken.step + 1, taken.step)
        first += count


def tile_shape(shape: Sequence[int], chunks: Sequence[int], most: int) -> list[int]:
    """Up to `most` pixels, in whole chunks if they are small enough. The first axis, time, is the last to grow."""
    sides = [min(pair) for pair in zip(shape, chunks, strict=True)]
    while prod(sides) > most:
        sides[int(np.argmax(sides))] = -(-max(sides) // 2)
    while 2 * prod(sides) <= most and sides != list(shape):
        axis = min((a for a in range(1, len(shape)) if sides[a] < shape[a]), key=sides.__getitem__, default=0)
        sides[axis] = min(2 * sides[axis], shape[axis])
    return sides
