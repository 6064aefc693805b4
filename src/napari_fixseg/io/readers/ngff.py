"""OME-Zarr 0.4 and 0.5, and plain zarr arrays."""

from __future__ import annotations

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...arrays import CHUNK
from ...arrays.grid import Shape, chunk_box
from ...arrays.lazy import LazyArray, cached, check_chunk
from ...files import watch
from ..units import calibration
from .stored import ONLY, Positions, StoredImage, checked, named


def ome(node: Any) -> dict[str, Any]:
    """The OME attributes, which 0.5 moved under a key."""
    attributes = dict(node.attrs)
    return attributes.get("ome", attributes)


def open_zarr(path: Path, labels: bool = False) -> Positions:
    root: Any = zarr.open(path, mode="r", use_consolidated=False)  # a summary misses labels that were added later
    if isinstance(root, zarr.Array):
        return {ONLY: partial(_plain, root)}
    meta = ome(root)
    if "multiscales" in meta:
        names = [""]
    elif "plate" in meta:
        wells = [well["path"] for well in meta["plate"]["wells"] if (path / well["path"]).is_dir()]
        names = [f"{well}/{image['path']}" for well in wells for image in ome(root[well])["well"]["images"]]
    elif "well" in meta:
        names = [image["path"] for image in meta["well"]["images"]]
    else:  # the series that bioformats2raw writes, or a group of labels
        names = [name for name, group in root.groups() if "multiscales" in ome(group)]
        names.sort(key=lambda name: (len(name), name))
    if not names:
        raise ValueError("it is a zarr group with no OME-Zarr image. Open one of the arrays in it.")
    return named(names, [partial(_image, path / name, labels) for name in names])


def _image(path: Path, labels: bool) -> StoredImage:
    group: Any = zarr.open_group(path, mode="r", use_consolidated=False)
    if labels and "labels" in group and (names := ome(group["labels"]).get("labels")):
        if len(names) > 1:
            raise ValueError(f"it has the labels {', '.join(names)}. Open one, such as '{path / 'labels' / names[0]}'.")
        group = group["labels"][names[0]]
    meta = ome(group)
    scales = meta["multiscales"][0]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in scales.get("axes", "tczyx")]
    axes = "".join(_letter(axis["name"], axis.get("type")) for axis in described)
    steps = np.ones(len(axes))
    for owner in (scales["datasets"][0], scales):
        for transform in owner.get("coordinateTransformations") or ():
            steps *= transform.get("scale", 1)
    given = {x: (step, axis.get("unit")) for x, step, axis in zip(axes, steps, described, strict=True) if x in "TZYX"}
    channels = [channel.get("label", "") for channel in (meta.get("omero") or {}).get("channels", ())]
    levels = [_lazy(group[one["path"]], axes) for one in scales["datasets"]]
    return StoredImage(levels, axes, calibration(**given), channels)


def _letter(name: Any, kind: str | None = None) -> str:
    letter = {"time": "T", "channel": "C"}.get(kind or str(name).lower(), str(name).upper())
    return letter if letter in tuple("TZCYX") else "?"


def _plain(array: Any) -> StoredImage:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    axes = "".join(map(_letter, names))
    if not set("YX") <= set(axes):
        if array.ndim < 2:
            raise ValueError(f"it holds an array of shape {array.shape}, which is not an image.")
        axes = ("YXS" if array.ndim > 2 and array.shape[-1] <= 4 else "YX").rjust(array.ndim, "?")
    return StoredImage([_lazy(array, axes)], axes)


def _lazy(array: Any, axes: str) -> LazyArray:
    """Each call to zarr costs most of a millisecond, so it is asked for several small chunks at once, or none."""
    chunks = tuple(
        min(n, size * max(1, CHUNK // 2 // size) if axis in "YX" else size)
        for axis, n, size in zip(axes, array.shape, array.chunks, strict=True)
    )
    check_chunk(array.chunks, array.dtype)  # which may be larger than the array
    folder, stored = Path(array.store.root, array.path), array.shards or array.chunks
    empty = np.broadcast_to(np.array(array.fill_value or 0, array.dtype), chunks)
    # There are too many files to watch them all. A rewrite changes the first chunk that was read, or the last.
    watched = {"metadata": watch(folder / (".zarray" if array.metadata.zarr_format == 2 else "zarr.json"))}

    def load(place: Shape) -> np.ndarray:
        box = chunk_box(place, chunks, array.shape)
        spans = (range(part.start // n, (part.stop - 1) // n + 1) for part, n in zip(box, stored, strict=True))
        files = [file for key in product(*spans) if (file := folder / array.metadata.encode_chunk_key(key)).exists()]
        if files:
            watched.setdefault("first", latest := watch(files[0]))
            watched["before"], watched["latest"] = watched.get("latest", latest), latest
        return array[box] if files else empty

    def check() -> None:
        for one in list(watched.values()):
            one()

    return cached(array.shape, array.dtype, chunks, checked(load, check), axes)
