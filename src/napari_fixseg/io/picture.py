"""Pixels together with what their axes mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from ..arrays.lazy import TooLarge, arranged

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

    @property
    def steps(self) -> dict[str, tuple[float, str]]:
        """The step and unit of each axis that is calibrated."""
        return {axis: (step, unit) for axis, step, unit in zip(self.axes, self.scale, self.units, strict=True) if unit}

    def size(self, axis: str) -> int:
        """1 along an axis that it does not have."""
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def calibrated(self, steps: Mapping[str, tuple[float, str]]) -> Picture:
        """With these steps, and none along its other axes."""
        scale, units = zip(*(steps.get(axis, (1.0, None)) for axis in self.axes), strict=True)
        return replace(self, scale=scale, units=units)

    def renamed(self, axes: str) -> Picture:
        """With other letters for its stack axes, which lose their steps: one in time is none in depth."""
        kept = {axis: step for axis, step in self.steps.items() if axes.find(axis) == self.axes.find(axis)}
        return replace(self, axes=axes).calibrated(kept)

    def with_roles(self) -> Picture:
        """With T, then Z, for those of a viewer's axes that have no role (Q) and are longer than one."""
        long = {i: axis for i, axis in enumerate(self.axes) if self.data.shape[i] > 1}
        unknown, free = [i for i in long if long[i] == "Q"], [axis for axis in "TZ" if axis not in long.values()]
        if len(unknown) > len(free):
            raise ValueError(f"'{self.name}' has more axes than time, depth and channels: {tuple(self.data.shape)}.")
        roles = dict(zip(unknown, free, strict=False))
        letters = (roles.get(i, "Q" if axis in roles.values() else axis) for i, axis in enumerate(self.axes))
        return replace(self, axes="".join(letters))

    def squeezed(self) -> Picture:
        """As a reader would give it: without axes of length one, and with a role for each of the others."""
        kept = [i for i, n in enumerate(self.data.shape) if n > 1 or self.axes[i] in "YX"]
        axes, levels = self.with_roles().axes, tuple(arranged(level, kept) for level in self.levels)
        return replace(self, levels=levels, axes="".join(axes[i] for i in kept)).calibrated(self.with_roles().steps)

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
