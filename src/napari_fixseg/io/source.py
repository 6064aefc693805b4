"""What each reader gives, and how that becomes a Picture."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray, arranged, stacked
from .picture import Picture, check_size
from .units import Step

ONLY = "0"  # the name of the position in a file that has one


@dataclass(frozen=True)
class Source:
    """One position of a file, with the axes that it is stored in. A letter not of TZCYXS is an unknown axis."""

    levels: Sequence[LazyArray]
    axes: str
    steps: dict[str, Step] = field(default_factory=dict)
    channel_names: Sequence[str] = ()
    imagej_step: tuple[float, float] | None = None
    maybe_frames: bool = False


Positions = dict[str, Callable[[], Source]]


def named(names: Sequence[str], openers: Sequence[Callable[[], Source]]) -> Positions:
    """Positions under their own names if those tell them apart, and otherwise numbered."""
    distinct = len(names) > 1 and all(names) and len(set(names)) == len(names)
    return dict(zip(names if distinct else map(str, range(len(names))), openers, strict=True))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Decoders raise errors of every type on a damaged file, and none of them names it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if type(error) is ValueError and f"{path.name}'" in str(error):
            raise
        raise ValueError(f"Cannot read '{path}': {str(error) or type(error).__name__}") from error


def guarded(array: LazyArray, path: Path) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        with blaming(path):
            return array.read(box)

    return LazyArray(array.shape, array.dtype, read)


def tidied(source: Source) -> Source:
    """Without axes of length one, and with a single axis of channels."""
    kept = [i for i, n in enumerate(source.levels[0].shape) if n > 1 or source.axes[i] in "YX"]
    kept.sort(key=lambda i: "YXS".find(source.axes[i]))
    levels, axes = [arranged(level, kept) for level in source.levels], "".join(source.axes[i] for i in kept)
    if "C" in axes and "S" in axes:
        return Source([_unmixed(level, axes) for level in levels], "C" + axes[:-1].replace("C", ""), source.steps)
    return replace(source, levels=levels, axes=axes)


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


def _checked(axes: str, shape: tuple[int, ...]) -> str:
    letters = set(axes)
    if len(letters) != len(axes) or len(axes) != len(shape) or not set("YX") <= letters <= set("TZCYXS"):
        raise ValueError(f"axes must have a different letter of TZCYXS for each axis of {shape}, not '{axes}'.")
    if letters >= set("CS"):
        raise ValueError(f"axes may have C or S, but not both as in '{axes}'.")
    return axes


def as_picture(source: Source, name: str, axes: str | None = None) -> Picture:
    source = tidied(source)
    shape, dtype = source.levels[0].shape, source.levels[0].dtype
    if dtype.kind not in "buif" or 0 in shape:
        raise ValueError(f"it holds {dtype} of shape {shape}, which is not an image.")
    axes = _checked(_guessed(source.axes, shape) if axes is None else axes.upper(), shape)
    if "S" in axes and shape[axes.index("S")] not in (3, 4):
        axes = axes.replace("S", "C")
    check_size(shape, axes)
    source = tidied(replace(source, axes=axes))
    steps = [source.steps.get(axis) for axis in source.axes]
    channels = source.levels[0].shape[source.axes.index("C")] if "C" in source.axes else 0
    return Picture(
        tuple(source.levels),
        source.axes,
        tuple(step[0] if step else 1.0 for step in steps),
        tuple(step[1] if step else None for step in steps),
        name,
        tuple(source.channel_names) if len(source.channel_names) == channels and all(source.channel_names) else (),
        source.imagej_step,
        source.maybe_frames and source.axes == "CYX",
    )
