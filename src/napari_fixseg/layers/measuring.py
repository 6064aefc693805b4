"""Measuring from layers, in the units of the image's scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Image, Labels

from ..document.layout import Layout
from ..document.measuring import tracks_table
from ..measuring.columns import Calibration, numbered, tabulate
from ..measuring.tiles import Series
from ..progress import Progress
from .axes import KEY, axes_of, check_overlay, fits, full_data, layout_of, names_of, set_axes
from .calibration import restore
from .navigation import visit
from .session import session_of, view_of
from .unpromised import unwrapped, viewer_of


def time_and_depth(image: Image, layout: Layout) -> tuple[int | None, int | None]:
    """The image's axes of time and of z. The frames are one, and the other goes by its name or by the order T, Z."""
    frame, along_z = layout.frame_axis, layout.along_z
    if frame is None:
        return None, None
    names = {axis: names_of(image)[axis] for axis in layout.leading if axis != frame}
    named = [axis for axis, name in names.items() if name == ("t" if along_z else "z")]
    unnamed = [axis for axis, name in names.items() if name[-1:].isdigit() and (axis < frame) == along_z]
    other = next(iter(named or unnamed[::-1]), None)
    time, depth = (other, frame) if along_z else (frame, other)
    return time, None if depth is None or layout.data.shape[depth] == 1 else depth


def calibration_of(image: Image, time: int | None, space: Sequence[int]) -> Calibration:
    """From the layer's whole transform. Pixels, unless either all spatial axes have a unit of length or none has."""
    steps = np.array([image.data_to_world(step) for step in np.eye(image.ndim)]) - image.data_to_world([0])
    units, within = [image.units[axis] for axis in space], steps[np.ix_(space, space)]
    lengths = [unit.is_compatible_with("m") for unit in units]
    if all(lengths):
        within = within * [(1 * unit).m_as(units[-1]) for unit in units]
    elif any(lengths):
        within = np.eye(len(space))
    basis = np.linalg.cholesky(within @ within.T).T  # without the rotation, so that the axes stay the image's
    unit = f"{units[-1]:~P}" if all(lengths) else None
    if time is None:
        return Calibration(basis, unit=unit)
    time_unit = f"{image.units[time]:~P}" if image.units[time].is_compatible_with("s") else None
    return Calibration(basis, abs(float(steps[time, time])), unit, time_unit)


def correct_guess(image: Image, labels: Labels | Image) -> None:
    """A short axis is guessed to hold channels. Labels that extend along it show that it is time or depth."""
    channel, shape = axes_of(image).channel_axis, tuple(full_data(labels).shape)
    if channel is None or KEY in image.metadata or names_of(image)[channel] == "c" or not isinstance(labels, Labels):
        return
    if not view_of(image).document.has_work and shape == tuple(full_data(image).shape) != layout_of(image).shape:
        set_axes(image)


def images_beside(image: Image, labels: Labels | Image) -> list[Image]:
    """The viewer's other images that lie on this one pixel for pixel, as channels that were split into layers do."""
    others = (one for one in session_of(viewer_of(image)).pictures[::-1] if one not in (image, labels))
    return [one for one in others if not one.rgb and fits(image, one)]


class MeasureJob:
    """Measures every frame. Along any axis that is neither time, depth nor channels, it takes the position in view."""

    def __init__(self, image: Image, labels: Labels | Image, others: Sequence[Image] = ()) -> None:
        self.view, self.viewer, self.labels, self.others = view_of(image), viewer_of(image), labels, others
        self.image, self.layout = image, (layout := self.view.document.layout)
        for layer in others:
            check_overlay(image, layer)
        self.view.document.history.settle()
        self.frozen = self.view.readable(labels).snapshot()
        self.revision = self.view.document.history.revision
        self.time_axis, depth = time_and_depth(image, layout)
        self.space = (*([] if depth is None else [depth]), layout.row_axis, layout.col_axis)
        shown = zip(layout.leading, self.view.shown, strict=True)
        self.fixed = {axis: at for axis, at in shown if axis not in (self.time_axis, depth)}
        self.calibration = calibration_of(image, self.time_axis, self.space)
        self._needed = [layer for layer in (image, labels, *others) if layer in self.viewer.layers]

    @property
    def stale(self) -> bool:
        return full_data(self.image) is not self.layout.data or any(
            one not in self.viewer.layers for one in self._needed
        )

    def _overlay(self, data: Any) -> Series:
        """An array that has the shape of the image without its channels."""
        axes = self.layout.axes_in(data)
        time = None if self.time_axis is None else axes.index(self.time_axis)
        at = {place: self.fixed.get(axis, 0) for place, axis in enumerate(axes)}
        return Series(data, time, tuple(map(axes.index, self.space)), None, at)

    def run(self, progress: Progress | None = None) -> None:
        def half(first: int) -> Progress | None:
            return progress and (lambda done, total: progress(first + done / total, 2))

        layout, record = self.layout, tracks_table(self.frozen, self.time_axis, self.fixed, half(0))
        image = Series(layout.data, self.time_axis, self.space, layout.channel_axis, self.fixed)
        names = list(self.image.metadata.get("channel_names", ()))
        if layout.channel_axis is None or not len(names) == len(set(names)) == image.channels:
            names = numbered(image)
        for other in self.others:
            names.append(f"{other.name} ({len(names)})" if other.name in names else other.name)
        images = [image, *(self._overlay(full_data(other)) for other in self.others)]
        self.table = tabulate(self._overlay(self.frozen.data), images, names, self.calibration, record, half(1))

    def visit(self, row: int) -> None:
        """Go to the object in a row of the table."""
        found = self.table.iloc[row]
        centre = np.linalg.solve(self.calibration.basis, found.filter(regex="^centroid_").to_numpy(float))
        at = self.fixed | dict(zip(self.space, [*centre[:-2].round(), *centre[-2:]], strict=True))
        at |= {} if self.time_axis is None else {self.time_axis: found["frame"]}
        width = found["equivalent_diameter"] / self.calibration.basis.diagonal().min()
        visit(self.viewer, self.image, at, self.labels, int(found["label"]), width)


def measure(image: Image, labels: Labels | Image, *, others: Sequence[Image] = ()) -> pd.DataFrame:
    """The table of `napari_fixseg.measure`, in the units of the image's `scale` and `units`.

    Objects are volumes if the image has a z axis. `others` are more Image layers to take intensities from; their
    columns end in their names.
    """
    restore(unwrapped(image), unwrapped(labels))
    correct_guess(unwrapped(image), unwrapped(labels))
    job = MeasureJob(unwrapped(image), unwrapped(labels), [unwrapped(other) for other in others])
    job.run()
    return job.table
