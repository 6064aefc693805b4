"""An array of any axes as the frames that are measured."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays.lazy import arranged


class Series:
    """Frames of planes or of volumes inside `data`. `pixels` is lazy, as (channels, frames, *space)."""

    def __init__(
        self,
        data: Any,
        time_axis: int | None,
        space_axes: tuple[int, ...],
        channel_axis: int | None = None,
        at: Mapping[int, int] | None = None,
    ) -> None:
        self.channel_axis, self.pixels = channel_axis, arranged(data, (channel_axis, time_axis, *space_axes), at)
        self.channels, self.shape = self.pixels.shape[0], tuple(self.pixels.shape[1:])
        stored = getattr(data, "chunks", None) or (1,) * len(data.shape)  # dask lists each chunk's side
        self.chunks = [1 if axis is None else int(np.max(stored[axis])) for axis in (time_axis, *space_axes)]
