"""Lazy views of one 2D plane, or a stack of planes, in an array with any axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

MAX_CHANNELS = 256
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Plane:
    """A 2D image inside `data`, which is read only where asked."""

    data: Any
    row_axis: int = 0
    col_axis: int = 1
    channel_axis: int | None = None
    at: Mapping[int, int] = field(default_factory=dict)  # the position along every other axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[self.row_axis], self.data.shape[self.col_axis]

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else int(self.data.shape[self.channel_axis])

    def index(self, rows: Any = ALL, cols: Any = ALL) -> tuple[Any, ...]:
        """The index into `data` of these rows and columns."""
        index = {**self.at, self.row_axis: rows, self.col_axis: cols}
        return tuple(index.get(axis, ALL) for axis in range(len(self.data.shape)))

    def read(self, rows: slice = ALL, cols: slice = ALL) -> np.ndarray:
        """The pixels as (channels, rows, columns), in the data's own dtype. May be a view: do not write to it."""
        block = np.asarray(self.data[self.index(rows, cols)])
        kept = [axis for axis in (self.channel_axis, self.row_axis, self.col_axis) if axis is not None]
        block = block.transpose([sorted(kept).index(axis) for axis in kept])
        return block[None] if self.channel_axis is None else block


@dataclass(frozen=True, eq=False)
class Stack:
    """The planes along one axis of an array: a movie or a z-stack."""

    first: Plane
    axis: int

    def __len__(self) -> int:
        return int(self.first.data.shape[self.axis])

    def __getitem__(self, frame: int) -> Plane:
        if not 0 <= frame < len(self):
            raise IndexError(frame)
        return replace(self.first, at={**self.first.at, self.axis: frame})

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.first.shape


@dataclass(frozen=True)
class Frames:
    """A stack of labels, as the (frames, rows, columns) array that the functions read and write by frame."""

    stack: Stack

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.stack.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.stack.first.data.dtype)

    def __getitem__(self, frame: int) -> np.ndarray:
        return np.asarray(self.stack[frame].read()[0])

    def __setitem__(self, frame: int, labels: np.ndarray) -> None:
        plane = self.stack[frame]
        plane.data[plane.index()] = labels

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[frame] for frame in range(len(self.stack)))


def as_array(data: Any, name: str) -> Any:
    """`data` as an array of numbers, left lazy if it is."""
    if not (hasattr(data, "shape") and isinstance(getattr(data, "dtype", None), np.dtype)):
        data = np.asarray(data)
    if data.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold real numbers, not {data.dtype}.")
    if 0 in data.shape:
        raise ValueError(f"{name} is empty: its shape is {tuple(data.shape)}.")
    return data


def split_axes(data: Any, channel_axis: int | None, count: int, name: str) -> tuple[list[int], int | None]:
    """The `count` axes that are not channels, and the channel axis counted from the front."""
    shape = tuple(data.shape)
    if len(shape) != count + (channel_axis is not None):
        expected = ", ".join(["frames", "slices"][: count - 2] + ["rows", "columns"])
        raise ValueError(
            f"{name} has shape {shape} and channel_axis is {channel_axis}. "
            f"Expected ({expected}), with one more axis if, and only if, channel_axis names it."
        )
    if channel_axis is not None:
        if not -len(shape) <= channel_axis < len(shape):
            raise ValueError(f"channel_axis={channel_axis} is not an axis of {name}, whose shape is {shape}.")
        channel_axis %= len(shape)
    return [axis for axis in range(len(shape)) if axis != channel_axis], channel_axis


def as_plane(image: Any, channel_axis: int | None = None, name: str = "image") -> Plane:
    if not isinstance(image, Plane):
        data = as_array(image, name)
        (rows, cols), channel_axis = split_axes(data, channel_axis, 2, name)
        image = Plane(data, rows, cols, channel_axis)
    if image.channels > MAX_CHANNELS:
        raise ValueError(
            f"{name} would have {image.channels} channels, and the limit is {MAX_CHANNELS}. "
            f"Is axis {image.channel_axis} of shape {tuple(image.data.shape)} really the channel axis?"
        )
    return image


def as_stack(stack: Any, channel_axis: int | None = None, name: str = "stack") -> Stack:
    if not isinstance(stack, Stack):
        data = as_array(stack, name)
        (frames, rows, cols), channel_axis = split_axes(data, channel_axis, 3, name)
        stack = Stack(Plane(data, rows, cols, channel_axis, {frames: 0}), frames)
    as_plane(stack.first, name=name)
    return stack
