"""Showing and setting the roles and steps of an image's axes. They are kept on its layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from napari.layers import Image
from qtpy.QtWidgets import QLineEdit, QWidget

from ..io.units import read_step
from ..layers.axes import axes_of, free_axes, full_data, names_of, plane_axes, set_axes, units_of
from ..layers.calibration import set_step
from ..layers.view import View
from .parts import Choice, form

if TYPE_CHECKING:
    from .panel import Panel


def _called(image: Image, axis: int) -> str:
    return f"axis {axis} ({full_data(image).shape[axis]})"


def _step(image: Image, axis: int | None) -> str:
    return f"{image.scale[axis]:.6g} {unit}" if axis is not None and (unit := units_of(image)[axis]) else ""


def summary(view: View) -> str:
    """The roles and the calibration, so that a wrong one is seen at once."""
    image, layout, names = view.image, view.document.layout, names_of(view.image)
    frame, channel = layout.frame_axis, layout.channel_axis
    along = "No frames." if frame is None else f"{'Z-stack' if layout.along_z else 'Time'}: {_called(image, frame)}."
    colours = "RGB." if image.rgb else "No channels." if channel is None else f"Channels: {_called(image, channel)}."
    steps = [
        f"{word} {step}."
        for word, axis in (("Pixel", layout.col_axis), ("Step", frame))
        if (step := _step(image, axis))
    ]
    text = "\n".join(filter(None, [f"{along} {colours}" * (image.ndim > 2), " ".join(steps)]))
    if len(layout.leading) < 2 or image not in view.viewer.layers:
        return text
    others = ((axis, index) for axis, index in zip(layout.leading, view.shown, strict=True) if axis != frame)
    at = ", ".join(f"{names[axis] if names[axis].isalpha() else f'axis {axis}'} = {index}" for axis, index in others)
    return f"{text} A {'volume' if layout.along_z else 'plane'} at a time: the one at {at}."


class StepBox(QLineEdit):
    """The step along some of an image's axes, with its unit. napari has no control for it."""

    def __init__(self, tip: str, attempt: Callable[[Callable[[], Any]], Any]) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.editingFinished.connect(lambda: attempt(self._store))
        self._shown: tuple[Any, ...] = ()

    def show_axes(self, image: Image, axes: list[int], letter: str) -> None:
        shown = image, axes, letter, _step(image, axes[-1] if axes else None)
        if shown != self._shown:  # or it would wipe out what is being typed
            self._shown = shown
            self.setEnabled(bool(axes))
            self.setPlaceholderText(f"unknown; such as {'10 min' if letter == 'T' else '0.5 µm'}")
            self.setText(shown[-1])

    def _store(self) -> None:
        if self._shown and self.text() != self._shown[-1]:
            (image, axes, letter, before), text = self._shown, self.text()
            self.setText(before)
            set_step(image, axes, read_step(text, letter, before.partition(" ")[2] or ("s" if letter == "T" else "µm")))


class AxesChoice(QWidget):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.chooser = panel.chooser
        self.channels = Choice("The axis that holds channels.")
        self.frames = Choice("The axis to work along: time, a plane at a time, or z, a volume at a time.")
        self.pixel = StepBox("The side of a pixel. Areas and lengths are then in its unit.", panel.runner.attempt)
        self.step = StepBox(
            "The time from one frame to the next, or the distance between planes.", panel.runner.attempt
        )
        form(self, ("Channels", self.channels), ("Frames", self.frames), ("Pixel", self.pixel), ("Step", self.step))
        self.channels.changed.connect(self._store)
        self.frames.changed.connect(self._store)
        self.chooser.changed.connect(self._refresh)

    def _refresh(self) -> None:
        image = self.chooser.image.value
        self.setEnabled(image in self.chooser.session.viewer.layers)
        if image is None:
            return
        axes = axes_of(image)
        possible = [] if image.rgb or image.ndim < 3 else [(_called(image, axis), axis) for axis in range(image.ndim)]
        self.channels.offer([("RGB" if image.rgb else "none", None), *possible], axes.channel_axis)
        free = free_axes(image, axes.channel_axis)
        frames = [(f"{role}: {_called(image, axis)}", (axis, role == "z")) for axis in free for role in ("time", "z")]
        self.frames.offer(frames or [("none", (None, False))], (axes.frame_axis, axes.along_z))
        self.pixel.show_axes(image, plane_axes(image, axes.channel_axis), "X")
        self.step.show_axes(image, [] if axes.frame_axis is None else [axes.frame_axis], "Z" if axes.along_z else "T")

    def _store(self) -> None:
        image, channel, (frame, along_z) = self.chooser.image.value, self.channels.value, self.frames.value
        set_axes(
            image,
            channel_axis=channel,
            frame_axis=frame if frame in free_axes(image, channel) else None,
            along_z=along_z,
        )
        self.chooser.session.select(image)
        self.chooser.shared.update()
