"""One contrast for a whole image, which mixes any number of channels into three."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .window import Patch

LAG = 2  # cells along the diagonal, over which noise is forgotten and objects are not
SAMPLES = 4000
OUTLIERS = 0.002


class Contrast(NamedTuple):
    """The channels' first three principal components, so that their order does not matter and noise has no say."""

    middle: np.ndarray  # (channels,)
    mix: np.ndarray  # (3, channels); zero for a blank image

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> Contrast:
        pairs = np.concatenate([_pairs(patch, SAMPLES // len(patches)) for patch in patches], 2).astype(np.float64)
        channels, count = pairs.shape[1:]
        mix = np.zeros((3, channels))
        if not count:
            return cls(np.zeros(channels), mix)
        cut = int(OUTLIERS * count)
        low, middle, high = np.sort(pairs[0])[:, [cut, count // 2, -1 - cut]].T[..., None]
        rounding = 8 * np.finfo(patches[0].pixels.dtype).eps * np.abs(middle)  # what resampling adds to a flat channel
        # On a clean, nearly empty field the objects themselves are the outliers.
        pairs = np.where(high - low > rounding, pairs.clip(low, high), pairs) - middle
        spread = pairs.std((0, 2))
        gain = np.divide(1, spread, out=np.zeros(channels), where=spread > rounding[:, 0])
        here, there = (pairs - pairs.mean((0, 2), keepdims=True)) * gain[:, None]
        axes = np.linalg.eigh(here @ there.T + there @ here.T)[1].T[::-1][:3]
        parts = axes @ here
        # Bright stays bright. The other axes have no such meaning, and point to their longer tail.
        signs = np.where(np.r_[axes[0].sum(), (parts[1:] * parts[1:] * parts[1:]).sum(1)] < 0, -1, 1)
        mix[: len(axes)] = signs[:, None] * axes * gain / (parts[0].std() or 1)
        return cls(middle[:, 0], mix * [[1], [2], [2]])

    def __call__(self, patch: Patch) -> np.ndarray:
        """(3, rows, columns) float32, about zero with unit spread, and zero where there is no pixel."""
        pixels, valid = patch
        used = min(3, len(pixels))
        result = np.zeros((3, *valid.shape), np.float32)
        result[:used] = np.arcsinh(self._mixed(pixels, used).clip(-30, 30)) * valid
        return result

    def brightness(self, pixels: np.ndarray) -> np.ndarray:
        """The first component, in proportion to the pixels."""
        return np.asarray(self._mixed(pixels, 1)[0].clip(-30, 30))

    def _mixed(self, pixels: np.ndarray, components: int) -> np.ndarray:
        centred = pixels - self.middle.astype(pixels.dtype)[:, None, None]
        mixed = np.einsum("oc,cij->oij", self.mix[:components].astype(pixels.dtype), centred)
        return np.asarray(mixed, np.float32)


def _pairs(patch: Patch, most: int) -> np.ndarray:
    """(2, channels, N): pixels, and those a little way off."""
    pixels, valid = patch
    step = int(np.sqrt(np.count_nonzero(valid) / most)) | 1
    here, there = (slice(None, -LAG, step),) * 2, (slice(LAG, None, step),) * 2
    known = valid[here] & valid[there]
    return np.stack([pixels[:, *where][:, known] for where in (here, there)])
