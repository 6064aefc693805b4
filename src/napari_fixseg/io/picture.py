"""Pixels together with what their axes mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from ..arrays.lazy import TooLarge

MOST_SIDE, MOST_PLANES = 300_000, 1_000_000


@dataclass(frozen=True, eq=False)
class Picture:
    """An image or labels, as a file holds them.

    Attributes
    ----------
    levels : tuple of arrays
        Full resolution first. Lazy, if they come from a file that can be read in parts.
    axes : str
        A letter for each axis: T (time), Z (depth), C (channels), Y, X, and a last S for the colours of RGB.
    scale : tuple of float
        The step along each axis, 1 where it is unknown.
    units : tuple of str or None
        The unit of each step as Pint spells it, such as "µm" and "s". None where the axis is not calibrated.
    imagej_step : (float, float) or None
        The step along Y and X in ImageJ's tables, where it is not `scale`: ImageJ also applies a print resolution,
        and a scale whose unit is "pixel".
    maybe_frames : bool
        The channels may as well be frames: tifffile saves any three or four planes as the colours of one image.
    """

    levels: tuple[Any, ...]
    axes: str
    scale: tuple[float, ...]
    units: tuple[str | None, ...]
    name: str = ""
    channel_names: tuple[str, ...] = ()
    imagej_step: tuple[float, float] | None = None
    maybe_frames: bool = False

    @property
    def data(self) -> Any:
        return self.levels[0]

    @property
    def channel_axis(self) -> int | None:
        return next((axis for axis, letter in enumerate(self.axes) if letter in "CS"), None)

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape without the channels."""
        return tuple(n for n, letter in zip(self.data.shape, self.axes, strict=True) if letter not in "CS")

    def overlaid(self, labels: Any) -> Picture:
        """Labels of this picture's shape without its channels, with its axes and calibration."""
        kept = [axis for axis, letter in enumerate(self.axes) if letter not in "CS"]
        axes, scale, units = zip(*((self.axes[i], self.scale[i], self.units[i]) for i in kept), strict=True)
        return Picture((labels,), "".join(axes), scale, units, f"{self.name} labels")


def check_size(shape: Sequence[int], axes: str) -> None:
    """A damaged header can claim a size that would take days to go through."""
    side = max(shape[axes.index(axis)] for axis in "YX")
    if side > MOST_SIDE or prod(n for n, axis in zip(shape, axes, strict=True) if axis not in "YXS") > MOST_PLANES:
        raise TooLarge(f"its shape is {tuple(shape)}, and the limits are {MOST_SIDE} a side and {MOST_PLANES} planes")
