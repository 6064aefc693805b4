"""The formats of microscope makers, through bioio."""

from __future__ import annotations

import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays.grid import Shape, chunk_box
from ...arrays.lazy import cached
from ...files import watch
from ..units import calibration
from .stored import Positions, StoredImage, checked, named

SUFFIXES = (".nd2", ".czi", ".lif", ".dv", ".r3d", ".sldy", ".oib", ".oif", ".oir", ".vsi", ".ims", ".zvi", ".lof")


def open_vendor(path: Path) -> Positions:
    try:
        from bioio import BioImage
    except ImportError:
        raise ValueError(
            f"'{path.name}' is not a TIFF, OME-Zarr, PNG, JPEG or video. "
            'For the formats of microscope makers, install the extra: pip install "napari-fixseg[bioio]"'
        ) from None
    scenes = BioImage(path).scenes
    return named(scenes, [partial(_stored, BioImage, path, scene) for scene in range(len(scenes))])


def _stored(opener: Any, path: Path, scene: int) -> StoredImage:
    image = opener(path)
    image.set_scene(scene)
    data, axes, lock = image.dask_data, image.dims.order, threading.Lock()
    chunks = data.chunksize

    def load(place: Shape) -> np.ndarray:
        with lock:
            return np.asarray(data[chunk_box(place, chunks, data.shape)].compute(scheduler="synchronous"))

    interval = image.time_interval
    seconds = interval.total_seconds() if hasattr(interval, "total_seconds") else interval
    sizes = {axis: (getattr(image.physical_pixel_sizes, axis), "µm") for axis in "ZYX"}
    array = cached(data.shape, data.dtype, chunks, checked(load, watch(path)), axes)
    return StoredImage(
        [array], axes, calibration(T=(seconds, "s"), **sizes), [str(one) for one in image.channel_names or ()]
    )
