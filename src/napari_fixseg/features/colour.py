"""Pixel values made comparable, whatever the dtype, gain, offset and number of channels."""

from __future__ import annotations

import cv2
import numpy as np

from .window import Patch

SAMPLES = 1500
OUTLIERS = 0.004  # the share at each end, hot pixels included, that has no say in the contrast


def standardise(patch: Patch) -> np.ndarray:
    """Each channel about its median, in units of its spread. Flat channels, such as alpha, are dropped."""
    pixels, valid = patch
    known = np.flatnonzero(valid)
    if not known.size:
        return np.zeros((1, *valid.shape), np.float32)
    stride = (known.size // SAMPLES) | 1  # odd, so that it does not follow columns
    values = np.sort(pixels.reshape(len(pixels), -1)[:, known[::stride]]).astype(np.float64)
    cut = int(OUTLIERS * values.shape[1])
    middle = values[:, values.shape[1] // 2, None]
    away = values - middle
    rounding = 8 * np.finfo(pixels.dtype).eps * np.abs(middle[:, 0])  # what resampling adds to a flat channel
    spread = np.abs(away[:, cut : values.shape[1] - cut]).mean(1)
    # On a clean, nearly empty field the object itself is the outlier.
    spread = np.where(spread > rounding, spread, np.abs(away).max(1) / 8)
    varied = spread > rounding
    if not varied.any():
        return np.zeros((1, *valid.shape), np.float32)
    scaled = (pixels[varied] - middle[varied, None]) / (2 * spread[varied, None, None])
    return np.asarray(np.arcsinh(scaled.clip(-30, 30).astype(np.float32)))


def three_channels(patch: Patch) -> np.ndarray:
    """Brightness and two colour axes: the channels are spaced evenly round a circle of hues."""
    channels = standardise(patch)
    hue = 2 * np.pi * np.arange(len(channels)) / len(channels)
    mix = np.stack([np.ones_like(hue), np.cos(hue), np.sin(hue)]) / len(channels)
    mix[1:] *= 2 * (len(channels) > 1)
    return np.asarray(np.einsum("oc,cij->oij", mix.astype(np.float32), channels))


def colour(patch: Patch) -> np.ndarray:
    """Standardised colour features: Lab for RGB and RGBA, otherwise the channels themselves."""
    pixels = patch.pixels
    if len(pixels) == 3 or (len(pixels) == 4 and np.ptp(pixels[3]) == 0):
        values = np.sort(pixels[:3, ::3, ::3], axis=None)
        low, high = values[int(OUTLIERS * values.size)], values[-1 - int(OUTLIERS * values.size)]
        rgb = ((pixels[:3] - low) / (high - low or 1)).clip(0, 1).astype(np.float32)
        lab = cv2.cvtColor(cv2.merge(list(rgb)), cv2.COLOR_RGB2Lab).transpose(2, 0, 1)
        return np.asarray((lab - lab.mean((1, 2), keepdims=True)) / (2 * lab.std((1, 2)).max() + 1e-3))
    return standardise(patch)
