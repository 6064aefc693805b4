"""Where a project's image is, and finding it again after the files have moved."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays.lazy import arranged
from ..picture import Picture

SAMPLED_SIDE, SAMPLES_A_SIDE = 1024, 32
DECODER_SLACK = 3  # grey levels by which 8-bit JPEG and video may decode differently on another machine
FORMS: tuple[Any, ...] = ("NFC", "NFD")  # macOS spells the accents in file names differently from other systems


@dataclass(frozen=True, eq=False)
class Link:
    """An image file, with enough of its pixels to tell it from another.

    Attributes
    ----------
    paths : tuple of Path
        Where to look, the likeliest first.
    position, axes : str or None
        As given to `open_picture`.
    sample : array
        From `sample_of`.
    """

    paths: tuple[Path, ...]
    position: Any
    axes: str | None
    sample: np.ndarray

    def written(self, folder: Path) -> dict[str, Any]:
        """As a project in `folder` states it. Forward slashes work on every system."""
        path = Path(os.path.abspath(self.paths[0]))
        places = [path]
        with suppress(ValueError):  # on another drive
            places.insert(0, Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())))
        return {"paths": [place.as_posix() for place in places], "position": self.position, "axes": self.axes}

    @classmethod
    def read(cls, written: dict[str, Any], folder: Path, sample: np.ndarray) -> Link:
        places = [*written["paths"], Path(written["paths"][0]).name]
        spellings = [one for place in places for one in (place, *(unicodedata.normalize(f, place) for f in FORMS))]
        paths = dict.fromkeys(Path(os.path.normpath(folder.resolve() / place)) for place in spellings)
        return cls(tuple(paths), written["position"], written["axes"], sample)

    def find(self, like: Picture, elsewhere: Path | None = None) -> tuple[Path, tuple[Any, ...]]:
        """The file and its levels, in the shape of `like`. A file named in `elsewhere` need only have that shape."""
        from ..reading import open_picture

        problems = []
        for path in [elsewhere] if elsewhere else filter(os.path.exists, self.paths):
            try:
                levels = shaped(open_picture(path, position=self.position, axes=self.axes).levels, like.data.shape)
                if elsewhere or self._shows(sample_of(levels[0], like.axes)):
                    return path, levels
                problems.append(f"{path} is not the image that the project was made on: its pixels differ.")
            except (ValueError, OSError) as error:
                problems.append(f"{path} cannot be the project's image. {error}")
        raise ValueError(problems[0] if problems else f"The project's image is missing: it was {self.paths[0]}.")

    def is_of(self, path: Path, position: Any, like: Picture) -> bool:
        """Whether a file has the linked pixels, and not another channel's or a similar movie's."""
        with suppress(ValueError):
            return bool(replace(self, paths=(path,), position=position).find(like))
        return False

    def _shows(self, sample: np.ndarray) -> bool:
        slack = DECODER_SLACK if sample.dtype == np.uint8 else 0
        return np.allclose(sample.astype(float), self.sample.astype(float), rtol=0, atol=slack, equal_nan=True)


def shaped(levels: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Levels in the shape that another reader gave them: readers differ in the axes of length one that they keep."""
    own = tuple(levels[0].shape)
    if own == tuple(shape):
        return levels
    if [n for n in own if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"It has shape {own}, not {tuple(shape)}.")
    long = (axis for axis, n in enumerate(own) if n != 1)
    order = [None if n == 1 else next(long) for n in shape]
    return tuple(arranged(level, order) for level in levels)


def sample_of(data: Any, axes: str) -> np.ndarray:
    """A grid of pixels from the middle of the first, middle and last plane."""
    planes = []
    for share in (0, 0.5, 1):
        index = [
            slice(max(0, n - SAMPLED_SIDE) // 2, (n + SAMPLED_SIDE) // 2) if letter in "YX" else round(share * (n - 1))
            for letter, n in zip(axes, data.shape, strict=True)
        ]
        plane = np.asarray(data[tuple(index)])
        planes.append(plane[tuple(slice(None, None, -(-n // SAMPLES_A_SIDE)) for n in plane.shape)])
    return np.stack(planes)
