"""How the whole field moves between two frames: stage jumps first, then flow."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from ..features.colour import three_channels
from ..features.flow import dense_flow, pixel_grid, warp
from ..features.masks import CroppedMask
from ..features.plane import Stack
from ..features.window import as_patch

MOST_SIDE = 700  # larger frames are read with a stride
NEAR = 4  # cells of the correlation
LEAST_SIDE = 32  # that the flow solver takes


class Drift:
    def __init__(self, stack: Stack) -> None:
        self.stack, self.step = stack, -(-max(stack.first.shape) // MOST_SIDE)
        self._overview = lru_cache(5)(self._read)
        self._flow = lru_cache(4)(self._between)

    def shift(self, piece: CroppedMask, start: int, end: int) -> np.ndarray:
        """The rows and columns by which a piece on frame `start` has moved by frame `end`."""
        pixels = np.flatnonzero(piece.mask)
        within = np.divmod(pixels[:: len(pixels) // 200 + 1], piece.mask.shape[1])
        rows, cols = ((index + side.start) // self.step for index, side in zip(within, piece.box, strict=True))
        return np.asarray(self._flow(start, end)[rows, cols].mean(0)[::-1] * self.step)

    def _read(self, frame: int) -> np.ndarray:
        grey = three_channels(as_patch(self.stack[frame].read(*[slice(None, None, self.step)] * 2)))[0]
        return np.pad(grey, [(0, max(0, LEAST_SIDE - side)) for side in grey.shape], mode="edge")

    def _between(self, start: int, end: int) -> np.ndarray:
        before, after = self._overview(start), self._overview(end)
        jump = _jump(before, after)
        if jump.any():
            after = warp(after, pixel_grid(after.shape) + jump)
        return np.asarray(dense_flow(before, after) + jump)


def _jump(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The (x, y) shift of the whole field, if that explains the second frame clearly better than none."""
    scale = 2 if min(before.shape) >= 4 * LEAST_SIDE else 1
    size = before.shape[1] // scale, before.shape[0] // scale
    first, second = (cv2.GaussianBlur(cv2.resize(grey, size), (0, 0), 1) for grey in (before, after))
    first, second = first - first.mean(), second - second.mean()
    spectrum = np.fft.rfft2(second) * np.fft.rfft2(first).conj()
    match = np.fft.irfft2(spectrum / np.sqrt(np.abs(spectrum) + 1e-6), first.shape)
    peak = np.array(np.unravel_index(match.argmax(), match.shape))
    # Among objects that look alike, one matches any other. A small shift is the likelier, and flow can follow it.
    near = np.roll(match, (NEAR, NEAR), (0, 1))[: 2 * NEAR + 1, : 2 * NEAR + 1]
    if match.max() < 1.3 * near.max() or match.max() < 5 * match.std():
        return np.zeros(2, np.float32)
    half = np.array(match.shape) // 2
    return np.asarray(((peak + half) % match.shape - half)[::-1] * scale, np.float32)
