"""What each reader gives, and how that becomes a Picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...arrays.grid import Box, Place
from ...arrays.lazy import LazyArray, arranged, stacked
from ...files import naming_errors
from ..picture import Picture, check_size
from ..units import Step

ONLY = "0"  # the name of the position in a file that has one


@dataclass(frozen=True)
class StoredImage:
    """One position of a file, with the axes that it is stored in. A letter not of TZCYXS is an unknown axis."""

    levels: Sequence[LazyArray]
    axes: str
    steps: dict[str, Step] = field(default_factory=dict)
    channel_names: Sequence[str] = ()
    imagej_step: tuple[float, float] | None = None
    maybe_frames: bool = False


Positions = dict[str, Callable[[], StoredImage]]


def named(names: Sequence[str], openers: Sequence[Callable[[], StoredImage]]) -> Positions:
    """Positions under their own names if those tell them apart, and otherwise numbered."""
    distinct = len(names) > 1 and all(names) and len(set(names)) == len(names)
    return dict(zip(names if distinct else map(str, range(len(names))), openers, strict=True))


def with_named_errors(array: LazyArray, path: Path) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        with naming_errors(path):
            return array.read(box)

    return LazyArray(array.shape, array.dtype, read)


def checked(load: Callable[[Place], np.ndarray], check: Callable[[], object]) -> Callable[[Place], np.ndarray]:
    """A chunk's loader that then runs `check`, also if it failed: a changed file would be called a damaged one."""

    def checked_load(place: Place) -> np.ndarray:
        try:
            return load(place)
        finally:
            check()

    return checked_load


def tidied(stored: StoredImage) -> StoredImage:
    """Without axes of length one, and with a single axis of channels."""
    kept = [i for i, n in enumerate(stored.levels[0].shape) if n > 1 or stored.axes[i] in "YX"]
    kept.sort(key=lambda i: "YXS".find(stored.axes[i]))
    levels, axes = [arranged(level, kept) for level in stored.levels], "".join(stored.axes[i] for i in kept)
    if "C" in axes and "S" in axes:
        return StoredImage([_unmixed(level, axes) for level in levels], "C" + axes[:-1].replace("C", ""), stored.steps)
    return replace(stored, levels=levels, axes=axes)


def _unmixed(array: LazyArray, axes: str) -> LazyArray:
    """Several RGB channels as three times as many plain ones, in front."""
    front = arranged(array, sorted(range(array.ndim), key=lambda i: "SC".find(axes[i]), reverse=True))
    (channels, colours), shape = front.shape[:2], front.shape[2:]

    def part(place: tuple[int, ...]) -> LazyArray:
        at = tuple(slice(i, i + 1, 1) for i in divmod(place[0], colours))
        return LazyArray(shape, array.dtype, lambda box: front.read(at + box)[0, 0])

    return stacked((channels * colours,), shape, array.dtype, part)


def _guessed(axes: str, shape: tuple[int, ...]) -> str:
    """Unknown axes are time, depth and channels in turn, but the last short one of several is channels."""
    letters = [axis if axis in "TZCYXS" and axis not in axes[:i] else "?" for i, axis in enumerate(axes)]
    if letters[-3:] == ["?", "Y", "X"] and "C" not in letters and shape[-1] <= 8 < 32 <= min(shape[-3:-1]):
        letters[-3:] = "YXC"  # no image is that narrow
    unknown = [i for i, letter in enumerate(letters) if letter == "?"]
    free = [axis for axis in "TZC" if axis not in letters and not (axis == "C" and "S" in letters)]
    if len(unknown) > len(free):
        raise ValueError(f"its axes, {axes} of shape {shape}, are more than time, depth and channels.")
    short = [i for i in unknown if shape[i] <= 4]
    if len(unknown) > 1 and short and "C" in free:
        letters[short[-1]] = "C"
    return "".join(free.pop(0) if letter == "?" else letter for letter in letters)


def _valid(axes: str, shape: tuple[int, ...]) -> str:
    letters = set(axes)
    if len(letters) != len(axes) or len(axes) != len(shape) or not set("YX") <= letters <= set("TZCYXS"):
        raise ValueError(f"axes must have a different letter of TZCYXS for each axis of {shape}, not '{axes}'.")
    if letters >= set("CS"):
        raise ValueError(f"axes may have C or S, but not both as in '{axes}'.")
    return axes


def as_picture(stored: StoredImage, name: str, axes: str | None = None) -> Picture:
    stored = tidied(stored)
    shape, dtype = stored.levels[0].shape, stored.levels[0].dtype
    if dtype.kind not in "buif" or 0 in shape:
        raise ValueError(f"it holds {dtype} of shape {shape}, which is not an image.")
    axes = _valid(_guessed(stored.axes, shape) if axes is None else axes.upper(), shape)
    if "S" in axes and shape[axes.index("S")] not in (3, 4):
        axes = axes.replace("S", "C")
    check_size(shape, axes)
    stored = tidied(replace(stored, axes=axes))
    channels = stored.levels[0].shape[stored.axes.index("C")] if "C" in stored.axes else 0
    names = tuple(stored.channel_names) if len(stored.channel_names) == channels and all(stored.channel_names) else ()
    maybe_frames = stored.maybe_frames and stored.axes == "CYX"
    picture = Picture(tuple(stored.levels), stored.axes, (), (), name, names, stored.imagej_step, maybe_frames)
    return picture.calibrated(stored.steps)
