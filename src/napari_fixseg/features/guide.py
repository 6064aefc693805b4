"""What the guided network is shown of one object on one frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from .colour import three_channels
from .flow import dense_flow, pixel_grid, warp
from .masks import Piece
from .plane import Plane
from .window import Patch, Window, corners, resize

MARGIN = 1.45
KEY_ZOOM = 1.3
BINS = 12  # along each axis of a colour histogram
APPEARANCE, MOTION = 14, 4  # input channels of the two encoders


def window_for(piece: Piece) -> Window:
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


def cover(window: Window, piece: Piece, size: int) -> np.ndarray:
    """The share of each cell of a window's grid that a piece covers."""
    local = Window(window.top - piece.box[0].start, window.left - piece.box[1].start, window.side)
    return local.cover(Plane(piece.mask), size, np.asarray)


class Example(NamedTuple):
    """An object's look on a frame where its mask is known."""

    image: np.ndarray
    mask: np.ndarray

    @classmethod
    def of(cls, plane: Plane, piece: Piece) -> Example:
        window = window_for(piece)
        size = grid_size(window)
        return cls(View.of(plane, window, size).image, cover(window, piece, size))

    def aligned(self, view: View) -> tuple[Example, np.ndarray]:
        """This example carried onto a view by optical flow, and that flow."""
        size = len(view.valid)
        image = [resize(channel, size) for channel in self.image]
        flow = dense_flow(view.image[0], image[0])
        source = pixel_grid(flow.shape) + flow
        return Example(np.stack([warp(c, source) for c in image]), warp(resize(self.mask, size), source)), flow


class Keyframe(NamedTuple):
    """An object on its keyframe, with room round it to be shown at the scale of a later window."""

    patch: Patch
    mask: np.ndarray
    side: int

    @classmethod
    def of(cls, plane: Plane, piece: Piece) -> Keyframe:
        own = window_for(piece)
        window, size = Window.centred(corners(own.box).mean(0), own.side * KEY_ZOOM), round(grid_size(own) * KEY_ZOOM)
        return cls(window.sample(plane, size), cover(window, piece, size), window.side)

    def like(self, window: Window) -> Example:
        """At a window's scale, as far as it can be: a keyframe scaled to fit would confirm any drift in size."""
        rim = round(len(self.mask) * (1 - np.clip(window.side / self.side, KEY_ZOOM**-2, 1)) / 2)
        kept = slice(rim, len(self.mask) - rim)
        # Standardised after the crop, so that its colours can be compared with the window's.
        patch = Patch(self.patch.pixels[:, kept, kept], self.patch.valid[kept, kept])
        return Example(three_channels(patch), self.mask[kept, kept])


@dataclass(frozen=True, eq=False)
class Guide:
    view: View
    mask: np.ndarray  # the external mask
    earlier: np.ndarray  # the neighbouring frame's brightness, aligned
    flow: np.ndarray
    key: Example | None = None  # the keyframe, aligned: it shows how the user draws this object
    others: np.ndarray | None = None  # where other objects are

    @classmethod
    def carried(cls, view: View, last: Example, key: Example) -> Guide:
        """The mask of the neighbouring frame as this frame's guide."""
        moved, flow = last.aligned(view)
        return cls(view, moved.mask * view.valid, moved.image[0], flow, key.aligned(view)[0])

    @classmethod
    def given(cls, view: View, mask: np.ndarray, neighbour: View) -> Guide:
        moved, flow = Example(neighbour.image[:1], mask).aligned(view)
        return cls(view, mask, moved.image[0], flow)

    def transposed(self) -> Guide:
        view = View(self.view.image.swapaxes(1, 2), self.view.valid.T)
        key = Example(self.key.image.swapaxes(1, 2), self.key.mask.T) if self.key else None
        flow, others = self.flow.swapaxes(0, 1)[..., ::-1].copy(), None if self.others is None else self.others.T
        return Guide(view, self.mask.T, self.earlier.T, flow, key, others)

    def channels(self) -> np.ndarray:
        """The appearance encoder's inputs, then the motion encoder's. The guide itself is channel 7."""
        out = np.zeros((APPEARANCE + MOTION, *self.mask.shape), np.float32)
        out[:3], out[3], out[7], out[11] = self.view.image, ~self.view.valid, self.mask, self.earlier
        out[:3] *= self.view.valid  # only now, since a blank border would hold the flow still
        colours = _bins(out[:3])
        out[12] = _likelihood(colours, self.mask)[colours]
        if self.key:
            out[4], out[5], out[8:11] = self.key.mask, 1, self.key.image
            out[13] = _likelihood(_bins(self.key.image), self.key.mask)[colours]
        if self.others is not None:
            out[6] = self.others
        own = cv2.mean(self.flow, (self.mask > 0.5).view(np.uint8))[:2]
        out[14], out[15] = (np.arcsinh(self.flow[..., axis] - own[axis]) for axis in (0, 1))
        out[16], out[17] = np.hypot(out[14], out[15]), 2 * (out[0] - self.earlier)
        return out


def _bins(image: np.ndarray) -> np.ndarray:
    scaled = image * np.array([3, 7, 7], np.float32)[:, None, None] + np.float32(BINS / 2 + 0.5)
    first, second, third = scaled.clip(0, BINS - 1).astype(np.int16)
    return np.asarray((first * BINS + second) * BINS + third, np.intp)


def _likelihood(colours: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each bin of colour, from -1 if it is only found outside the mask to 1 if only inside."""
    inside, every = (np.bincount(colours.ravel(), weights, BINS**3) for weights in (mask.ravel(), None))
    inside, outside = inside / (inside.sum() + 1), (every - inside) / (mask.size - inside.sum() + 1)
    return np.asarray((inside - outside) / (inside + outside + 1e-3))
