"""PNG, JPEG and their like."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from ...arrays.grid import Shape
from ...arrays.lazy import cached
from ...files import watch
from .stored import ONLY, Positions, StoredImage, checked

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm", ".gif")
GREYS = {"1": np.uint8, "L": np.uint8, "LA": np.uint8, "I;16": np.uint16, "I": np.int32, "F": np.float32}


def open_still(path: Path, labels: bool = False) -> Positions:
    return {ONLY: partial(_stored, path, labels)}


def _stored(path: Path, labels: bool) -> StoredImage:
    with Image.open(path) as image:
        mode, size = image.mode, image.size[::-1]
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # an MPO is a JPEG with a preview
        # A PNG's own getexif decodes the pixels.
        turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        stored = str(image.tile[0].args) if image.format == "PNG" else ""
        if mode == "P" and (labels or count == 1):
            mode = "P" if labels else "L" if _is_grey(image) else "RGB"
    deep = stored.endswith(";16B") and mode != "I;16"  # Pillow would cut these to 8 bits
    samples = 1 if mode in GREYS or (mode == "P" and labels) or stored == "LA;16B" else 3
    dtype = np.uint16 if deep else GREYS.get(mode, np.uint8)
    shape = (*(size[::-1] if turn in (5, 6, 7, 8) else size), samples)

    def load(place: Shape) -> np.ndarray:
        if deep:
            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            with Image.open(path) as image:
                image.seek(place[0])
                wanted = ("RGBA" if image.has_transparency_data else "RGB") if samples == 3 else mode
                pixels = np.asarray(image if image.mode == wanted else image.convert(wanted))
        pixels = pixels.reshape(*size, -1)
        if labels and pixels.shape[-1] > samples:
            pixels = pixels * (pixels[..., -1:] > 0)
        return _upright(pixels[..., :samples].astype(dtype, copy=False), turn)[None]

    return StoredImage([cached((count, *shape), dtype, (1, *shape), checked(load, watch(path)), "TYXS")], "TYXS")


def _is_grey(image: Any) -> bool:
    return image.format == "PNG" and not np.ptp(np.frombuffer(image.palette.palette, np.uint8).reshape(-1, 3), 1).any()


def _upright(pixels: np.ndarray, turn: int) -> np.ndarray:
    """Undo an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if turn in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
