"""What the guided network is shown of one object on one frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .colour import three_channels
from .masks import CroppedMask
from .plane import Plane
from .window import Patch, Window, corners, resize

MARGIN = 1.45
KEY_ZOOM = 1.3
APPEARANCE, MOTION = 14, 4  # input channels of the two encoders


def window_for(piece: CroppedMask) -> Window:
    return Window.around(corners(piece.box) + np.array([[-0.5], [0.5]]), MARGIN)


def grid_size(window: Window) -> int:
    """Small objects, which come in hundreds, get a small grid."""
    return 64 if window.side <= 84 else 96 if window.side <= 170 else 128 if window.side <= 300 else 192


class View(NamedTuple):
    """A window of one frame."""

    image: np.ndarray  # (3, size, size), standardised
    valid: np.ndarray

    @classmethod
    def of(cls, plane: Plane, window: Window, size: int) -> View:
        patch = window.sample(plane, size)
        return cls(three_channels(patch), patch.valid)


def cover(window: Window, piece: CroppedMask, size: int) -> np.ndarray:
    """The share of each cell of a window's grid that a piece covers."""
    local = Window(window.top - piece.box[0].start, window.left - piece.box[1].start, window.side)
    return local.cover(Plane(piece.mask), size, np.asarray)


class Example(NamedTuple):
    """An object's look on a frame where its mask is known."""

    image: np.ndarray
    mask: np.ndarray

    @property
    def channels(self) -> np.ndarray:
        return np.concatenate([self.image, self.mask[None]])


class Keyframe:
    """An object on its keyframe, with room round it to be shown at the scale of a later window."""

    def __init__(self, plane: Plane, piece: CroppedMask) -> None:
        own = window_for(piece)
        window, size = Window.centred(corners(own.box).mean(0), own.side * KEY_ZOOM), round(grid_size(own) * KEY_ZOOM)
        self.patch, self.mask, self.side = window.sample(plane, size), cover(window, piece, size), window.side
        self._shown: dict[tuple[int, int], Example] = {}

    def like(self, window: Window) -> Example:
        """At a window's scale, as far as it can be: a keyframe scaled to fit would confirm any drift in size."""
        rim = round(len(self.mask) * (1 - np.clip(window.side / self.side, KEY_ZOOM**-2, 1)) / 2)
        kept, size = slice(rim, len(self.mask) - rim), grid_size(window)
        if (rim, size) not in self._shown:
            # Standardised after the crop, so that its colours can be compared with the window's.
            image = three_channels(Patch(self.patch.pixels[:, kept, kept], self.patch.valid[kept, kept]))
            example = Example(np.stack([resize(one, size) for one in image]), resize(self.mask[kept, kept], size))
            self._shown = dict([*self._shown.items()][-2:]) | {(rim, size): example}
        return self._shown[rim, size]


@dataclass(frozen=True, eq=False)
class Guide:
    """With a `key`, the mask is the neighbouring frame's, and flow has yet to carry it. Without, it is this frame's.

    `nets.guiding.guide_inputs` makes the network's channels from it.
    """

    view: View
    mask: np.ndarray  # the external mask
    earlier: np.ndarray  # the neighbouring frame's brightness
    key: Example | None  # the keyframe: it shows how the user draws this object
    others: np.ndarray  # where other objects are

    def transposed(self) -> Guide:
        key = Example(self.key.image.swapaxes(1, 2), self.key.mask.T) if self.key else None
        view = View(self.view.image.swapaxes(1, 2), self.view.valid.T)
        return Guide(view, self.mask.T, self.earlier.T, key, self.others.T)
