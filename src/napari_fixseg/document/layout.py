"""What each axis of an image is, and how labels and points lie on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..arrays.tiles import Tiles
from ..features.plane import Frames, Plane, Stack, as_array, as_plane
from ..io.picture import Picture

MOST_IN_MEMORY = 2**30  # bytes; larger labels are held compressed
MOST_TO_DRAW = 2**24  # pixels; larger planes are drawn from a pyramid
COARSEST = 1024  # pixels a side, of a pyramid's last level

Index = tuple[int, ...]  # of a plane: a position along each axis that is not rows, columns or channels


class Layout:
    """An image as planes. Labels are carried along `frame_axis`.

    Labels have the image's shape without its channels. A viewer lines arrays up by their last axes, so labels that are
    `drawn` keep a channel axis that is not first, with length one.
    """

    def __init__(self, picture: Picture, frame_axis: int | None = None, *, drawn: bool = False) -> None:
        self.picture, self.drawn, self.data = picture, drawn, as_array(picture.data, f"'{picture.name}'")
        letters = picture.axes
        self.row_axis, self.col_axis, self.channel_axis = letters.index("Y"), letters.index("X"), picture.channel_axis
        self.spatial = [axis for axis, letter in enumerate(letters) if letter not in "CS"]  # those that points have
        self.leading = [axis for axis in self.spatial if letters[axis] not in "YX"]
        default = next((letters.index(letter) for letter in "TZQ" if letter in letters), None)
        self.frame_axis = default if frame_axis is None else frame_axis
        if self.frame_axis is not None and self.frame_axis not in self.leading:
            raise ValueError(f"Axis {frame_axis} of '{picture.name}', whose axes are {letters}, cannot be frames.")
        self.along_z = self.frame_axis is not None and letters[self.frame_axis] == "Z"
        self.label_axes = list(range(len(letters))) if drawn and "C" in letters[1:] else self.spatial
        self.shape = tuple(self.data.shape[axis] if axis in self.spatial else 1 for axis in self.label_axes)
        self.plane_shape = self.data.shape[self.row_axis], self.data.shape[self.col_axis]
        self.plane_axes = self.label_axes.index(self.row_axis), self.label_axes.index(self.col_axis)
        self.counts = tuple(self.data.shape[axis] for axis in self.leading)

    def image(self, index: Index, channels: Sequence[int] | None = None) -> Plane:
        data = self.data if channels is None else _with_only(self.data, self.channel_axis, channels)
        at = dict(zip(self.leading, index, strict=True))
        return as_plane(Plane(data, self.row_axis, self.col_axis, self.channel_axis, at))

    def takes(self, shape: Sequence[int]) -> bool:
        """Whether labels may have this shape: `self.shape`, or one with no channel axis at all."""
        return tuple(shape) in (self.shape, self.picture.label_shape)

    def axes_in(self, data: Any) -> list[int]:
        """The image's axes that such labels have."""
        return self.spatial if len(data.shape) == len(self.spatial) else self.label_axes

    def overlay(self, data: Any, index: Index) -> Plane:
        """One plane of an array of a shape that `takes` allows."""
        axes, indices = self.axes_in(data), dict(zip(self.leading, index, strict=True))
        at = {i: indices.get(axis, 0) for i, axis in enumerate(axes) if axis not in (self.row_axis, self.col_axis)}
        return Plane(data, axes.index(self.row_axis), axes.index(self.col_axis), None, at)

    @property
    def along(self) -> int:
        """Which part of an index is the frame."""
        if self.frame_axis is None:
            raise ValueError(f"'{self.picture.name}' is a single image: this needs a movie or a z-stack.")
        return self.leading.index(self.frame_axis)

    def stack(self, index: Index, channels: Sequence[int] | None = None) -> Stack:
        """The image's frames through a plane."""
        return Stack(self.image(index, channels), self.leading[self.along])

    def frames(self, data: Any, index: Index) -> Frames:
        """The same frames of labels."""
        return Frames(Stack(self.overlay(data, index), self.axes_in(data).index(self.leading[self.along])))

    def at_frame(self, index: Index, frame: int) -> Index:
        return (*index[: self.along], frame, *index[self.along + 1 :])

    def planes(self) -> Iterator[Index]:
        return iter(np.ndindex(self.counts))

    def stacks(self) -> list[Index]:
        """The first plane of each."""
        return list(np.ndindex(self.at_frame(self.counts, 1)))

    def locate(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The plane of each point, and its row and column, in whole pixels."""
        whole = np.floor(coordinates + 0.5).astype(int)
        columns = [self.spatial.index(axis) for axis in (*self.leading, self.row_axis, self.col_axis)]
        return whole[:, columns[:-2]], whole[:, columns[-2:]]

    def coordinates(self, index: Index, place: Any) -> np.ndarray:
        """Of a point on a plane, at a row and column."""
        at = dict(zip((*self.leading, self.row_axis, self.col_axis), (*index, *place), strict=True))
        return np.array([at[axis] for axis in self.spatial], float)

    def holds(self, coordinates: np.ndarray) -> np.ndarray:
        return np.asarray(((coordinates >= -0.5) & (coordinates < np.subtract(self.picture.label_shape, 0.5))).all(-1))

    @property
    def needs_pyramid(self) -> bool:
        large = self.drawn and np.prod(self.plane_shape, dtype=float) > MOST_TO_DRAW
        return bool(large and (len(self.picture.levels) > 1 or not self._fits_in_memory))

    @property
    def _fits_in_memory(self) -> bool:
        return isinstance(self.data, np.ndarray) and 4 * np.prod(self.shape, dtype=float) <= MOST_IN_MEMORY

    def zeros(self, dtype: Any = np.int32) -> Any:
        """Empty labels: in NumPy if they fit and the image is, and otherwise sparse."""
        if self.needs_pyramid:
            return _pyramid(self.shape, dtype, self.plane_axes)
        return np.zeros(self.shape, dtype) if self._fits_in_memory else Tiles(self.shape, dtype, self.plane_axes)

    def without_channels(self, data: Any) -> Any:
        """Labels as a file holds them."""
        from ..io.project.archive import copy_into

        bare = Layout(self.picture)
        return (
            data if tuple(data.shape) == bare.shape else copy_into(Tiles(bare.shape, data.dtype, bare.plane_axes), data)
        )


def _pyramid(shape: tuple[int, ...], dtype: Any, plane_axes: tuple[int, int]) -> Any:
    """The finest level. What is written to it shows in each `coarser` one."""
    if max(shape[axis] for axis in plane_axes) <= COARSEST:
        # A viewer may read the last level of a 2D image only once, so that must be memory that it can share.
        return np.zeros(shape, dtype) if len(shape) == 2 else Tiles(shape, dtype, plane_axes)
    halved = tuple(-(-n // 2) if axis in plane_axes else n for axis, n in enumerate(shape))
    return Tiles(shape, dtype, plane_axes, _pyramid(halved, dtype, plane_axes))


def _with_only(data: Any, axis: Any, channels: Sequence[int]) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        parts = (data[(*box[:axis], slice(one, one + 1), *box[axis + 1 :])] for one in channels[box[axis]])
        return np.concatenate([np.asarray(part) for part in parts], axis)

    return LazyArray((*data.shape[:axis], len(channels), *data.shape[axis + 1 :]), data.dtype, read)


def mapped(data: Any, function: Any, dtype: Any) -> LazyArray:
    """An array whose pixels go through a function as they are read."""
    return LazyArray(data.shape, dtype, lambda box: function(np.asarray(data[box])))
