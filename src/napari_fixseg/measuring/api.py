"""`measure`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import check_shape
from ..features.plane import Plane, Stack, as_array, as_plane, split_axes
from ..progress import Progress
from .columns import Calibration, numbered, tabulate
from .tiles import Series


def measure(
    labels: Any,
    image: Any = None,
    *,
    spacing: float | Sequence[float] | None = None,
    unit: str | None = None,
    interval: float | None = None,
    time_unit: str | None = None,
    channel_axis: int | None = None,
    channel_names: Sequence[str] | None = None,
    along_z: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Measure each object on each frame.

    Parameters
    ----------
    labels : (Y, X), (T, Y, X) or (T, Z, Y, X) array of whole numbers, or Tracks
        NumPy, dask or zarr, read a tile at a time. Tracks also give `parent` and `confidence`.
    image : array of the labels' shape, with or without a channel axis, optional
        For intensities. Pixels that are not finite are left out of them.
    spacing : float or sequence of float, optional
        The pixel size: a number, or a step for each spatial axis. A step for every axis of a movie, as in a napari
        layer's `scale`, begins with the frame interval.
    unit : str, optional
        The name of the unit of `spacing`, such as "µm".
    interval : float, optional
        The time from one frame to the next.
    time_unit : str, optional
        The name of the unit of `interval`, such as "min".
    channel_axis : int, optional
        Of `image`.
    channel_names : sequence of str, optional
        The endings of the intensity columns, in place of 0, 1, 2 and so on.
    along_z : bool
        Whether labels of three axes are one volume, (Z, Y, X), and not a movie.
    progress : callable, optional
        Called with the work done and its total. Whatever it raises ends the run.

    Returns
    -------
    DataFrame
        A row for each object and frame, in order of `frame` and `label`, with `time`, `area`, `perimeter`, `speed`,
        `parent`, `confidence`, `centroid_y`, `centroid_x`, shape, and `intensity_mean` and the like. Volumes have
        `volume` and `surface_area`. The columns `unit` and `time_unit` name the units.

    Examples
    --------
    >>> labels = np.zeros((2, 20, 20), int)
    >>> labels[0, 2:6, 2:6] = labels[1, 5:9, 6:10] = 7
    >>> table = measure(labels, spacing=0.5, unit="µm", interval=10, time_unit="s")
    >>> table[["frame", "label", "area", "speed", "unit", "time_unit"]]
       frame  label  area  speed unit time_unit
    0      0      7   4.0    NaN   µm         s
    1      1      7   4.0   0.25   µm         s
    """
    record = getattr(labels, "table", None)  # Tracks, which cannot be imported from here
    labels = as_array(labels if record is None else labels.labels, "labels")
    count = len(labels.shape)
    if not 2 + along_z <= count <= 4:
        expected = "(Z, Y, X) or (T, Z, Y, X), since along_z is set" if along_z else "(Y, X), (T, Y, X) or (T, Z, Y, X)"
        raise ValueError(f"labels has shape {tuple(labels.shape)}. Expected {expected}.")
    timed = count == 4 or (count == 3 and not along_z)
    if record is not None:
        if missing := {"frame", "label"} - set(record.columns):
            raise ValueError(f"The table of the Tracks lacks the columns {sorted(missing)}.")
        record = record if timed else record.assign(frame=0)  # its frames are the slices of one volume

    images, names = [], []
    if image is not None:
        images = [_series(as_array(image, "image"), labels.shape, timed, channel_axis)]
        names = _channel_names(images[0], channel_names)
    calibration = _calibration(count - timed, timed, spacing, unit, interval, time_unit)
    return tabulate(_series(labels, labels.shape, timed, None), images, names, calibration, record, progress)


def _series(data: Any, shape: tuple[int, ...], timed: bool, channel_axis: int | None) -> Series:
    if isinstance(stack := getattr(data, "stack", None), Stack):  # `layers.tracks` gives a view into a layer's data
        plane = stack.first
        three = stack.axis, plane.row_axis, plane.col_axis
        return Series(plane.data, stack.axis if timed else None, three[timed:], None, plane.at)
    axes, channel_axis = split_axes(data, channel_axis, len(shape), "image")
    check_shape("labels", shape, tuple(data.shape[axis] for axis in axes))
    as_plane(Plane(data, axes[-2], axes[-1], channel_axis))  # for its limit on channels
    return Series(data, axes[0] if timed else None, tuple(axes[timed:]), channel_axis)


def _channel_names(image: Series, given: Sequence[str] | None) -> list[str]:
    if given is None:
        return numbered(image)
    names = [str(name) for name in given]
    if not len(names) == len(set(names)) == image.channels:
        raise ValueError(f"channel_names must be {image.channels} different names, not {given!r}.")
    return names


def _steps(values: Any, name: str) -> np.ndarray:
    steps = np.asarray(1 if values is None else values)
    if steps.dtype.kind not in "uif" or steps.ndim > 1 or not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"{name} must be finite and above zero, not {values!r}.")
    return np.atleast_1d(steps).astype(float)


def _calibration(
    axes: int, timed: bool, spacing: Any, unit: str | None, interval: Any, time_unit: str | None
) -> Calibration:
    steps, (tick, *extra) = _steps(spacing, "spacing"), _steps(interval, "interval")
    if extra:
        raise ValueError(f"interval must be one number, not {interval!r}.")
    if timed and len(steps) == axes + 1:
        first, steps = steps[0], steps[1:]
        if interval is None:
            interval = tick = first
        elif first not in (1, tick):  # 1 is what a scale holds for an axis that was never calibrated
            raise ValueError(
                f"spacing begins with a frame interval of {first:g}, but interval is {tick:g}. "
                "Give only one of them, or set along_z if the first axis is depth."
            )
    if len(steps) not in (1, axes):
        raise ValueError(f"spacing has {len(steps)} steps, but the objects have {axes} spatial axes.")
    if unit and spacing is None:
        raise ValueError(f"unit is {unit!r}, but no spacing says how many of them a pixel is.")
    if time_unit and interval is None:
        raise ValueError(f"time_unit is {time_unit!r}, but no interval says how many of them a frame is.")
    return Calibration(np.eye(axes) * steps, float(tick), unit, time_unit)
