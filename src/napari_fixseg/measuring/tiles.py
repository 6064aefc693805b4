"""Reading an array of any axes and size in tiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays.grid import Box
from ..arrays.tiles import stored_boxes


@dataclass(frozen=True, eq=False)
class Series:
    """Frames of planes or of volumes inside `data`, which is read only where asked."""

    data: Any
    time_axis: int | None
    space_axes: tuple[int, ...]
    channel_axis: int | None = None
    at: Mapping[int, int] = field(default_factory=dict)  # read only for the other axes

    @property
    def _axes(self) -> tuple[int | None, ...]:
        return self.time_axis, *self.space_axes

    def _along_axes(self, values: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else int(values[axis]) for axis in self._axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """Frames, then space."""
        return self._along_axes(self.data.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        stored = getattr(self.data, "chunks", None) or (1,) * len(self.data.shape)
        return self._along_axes([np.max(sides) for sides in stored])  # dask lists each chunk's side

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else int(self.data.shape[self.channel_axis])

    def read(self, region: Box) -> np.ndarray:
        """The pixels as (channels, frames, *space). May be a view: do not write to it."""
        axes = (self.channel_axis, *self._axes)
        index: dict[Any, Any] = {**self.at, **dict(zip(axes, (slice(None), *region), strict=True))}
        block = np.asarray(self.data[tuple(index[axis] for axis in range(len(self.data.shape)))])
        kept = [axis for axis in axes if axis is not None]
        block = block.transpose([sorted(kept).index(axis) for axis in kept])
        return np.expand_dims(block, [place for place, axis in enumerate(axes) if axis is None])

    @property
    def stored(self) -> list[Box] | None:
        """The parts that may hold anything but zeros, if that is known."""
        if (boxes := stored_boxes(self.data)) is None:
            return None
        fixed = [(axis, i) for axis, i in self.at.items() if axis not in self._axes]
        here = (box for box in boxes if all(box[axis].start <= i < box[axis].stop for axis, i in fixed))
        return [tuple(slice(0, 1) if axis is None else box[axis] for axis in self._axes) for box in here]
