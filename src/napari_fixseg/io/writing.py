"""Labels as calibrated OME-TIFF and OME-Zarr."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby, product, starmap
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from ..arrays import CHUNK, as_ids
from ..arrays.grid import Box, Shape
from ..arrays.lazy import arranged
from ..arrays.tiles import filled_tiles, plane_tiles
from ..features.plane import as_array
from ..files import check_target, entries, replacing
from ..progress import Progress
from .picture import Picture
from .units import PIXELS, Step, factor, known, long_name

SUFFIXES = (".tif", ".tiff", ".zarr", ".png")
CREATOR = "napari-fixseg"
MOST_STRIP = 4096  # pixels; a wider TIFF is written in tiles
MOST_PNG = 178_956_970  # pixels, as in Pillow

Tile = tuple[int, int, np.ndarray]  # the first row and column, and the labels


def planes_of(data: Any, progress: Progress | None = None) -> Iterator[tuple[Shape, Iterator[Tile]]]:
    """Each plane's index, and its tiles that are not empty, row by row. The last axes are rows and columns."""

    def as_tile(box: Box, pixels: np.ndarray) -> Tile:
        return box[-2].start, box[-1].start, as_ids(pixels.reshape(pixels.shape[-2:]), "Labels")

    planes = groupby(filled_tiles(data, progress=progress), lambda tile: tuple(side.start for side in tile[0][:-2]))
    filled = next(planes, None)
    for index in np.ndindex(data.shape[:-2]):
        if filled and filled[0] == index:
            yield index, starmap(as_tile, filled[1])
            filled = next(planes, None)
        else:
            yield index, iter(())


def check_labels_path(path: str | Path) -> None:
    """That `save_labels` would accept this path, to be asked before the work that makes the labels."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"Cannot tell a format from the name '{path}'. End it in .ome.tif, .ome.zarr or .png.")
    check_target(path, _is_saved_zarr if path.suffix.lower() == ".zarr" else None)


def save_labels(path: str | Path, picture: Picture, *, progress: Progress | None = None) -> None:
    """Write labels as OME-TIFF (.tif), OME-Zarr (.zarr) or, for one plane, PNG. A failure leaves `path` as it was."""
    path = Path(path)
    check_labels_path(path)
    suffix, data = path.suffix.lower(), labels_of(picture)
    with replacing(path, _is_saved_zarr if suffix == ".zarr" else None) as draft:
        {".zarr": _write_zarr, ".png": _write_png}.get(suffix, _write_tiff)(draft, picture, data, progress)


def labels_of(picture: Picture) -> Any:
    data = as_array(picture.data, "Labels")
    if picture.axes not in ("YX", "TYX", "ZYX", "TZYX", "ZTYX") or len(picture.axes) != len(data.shape):
        raise ValueError(f"Labels have the axes YX, after any of T and Z, not {picture.axes} of shape {data.shape}.")
    return data


def _saved_type(data: Any) -> Any:
    return data.dtype if data.dtype in (np.uint8, np.uint16) else np.int32


def _steps(picture: Picture) -> dict[str, Step]:
    steps = {}
    for axis, (step, unit) in picture.steps.items():
        if unit not in PIXELS:
            if (name := known(axis, unit)) is None:
                raise ValueError(f"'{unit}' is not a unit that can be saved for the axis {axis}.")
            steps[axis] = float(step), name
    return steps


def write_tiles(path: Path, planes: Iterator[Iterator[Tile]], shape: Shape, dtype: Any, **options: Any) -> None:
    """A compressed TIFF of planes, each given as its tiles that are not empty.

    It is in strips, since plain ImageJ reads no tiles, unless the planes are wide.
    """
    rows, cols = shape[-2:]
    tiled = cols > MOST_STRIP
    width = CHUNK if tiled else cols

    def blank(top: int) -> np.ndarray:
        return np.zeros((CHUNK if tiled else min(CHUNK, rows - top), width), dtype)

    def encode(segment: np.ndarray) -> bytes:
        return bytes(imagecodecs.deflate_encode(segment.tobytes(), level=3))

    def encoded() -> Iterator[bytes]:
        empty, last = encode(blank(0)), encode(blank((rows - 1) // CHUNK * CHUNK))
        for plane in planes:
            full = {}
            for corner, tiles in groupby(plane, lambda tile: (tile[0], tile[1] // width * width)):
                segment = blank(corner[0])
                for _, left, tile in tiles:
                    segment[: len(tile), left % width : left % width + tile.shape[1]] = tile
                full[corner] = encode(segment)
            for top, left in product(range(0, rows, CHUNK), range(0, cols, width)):
                yield full.get((top, left), empty if top + CHUNK < rows else last)

    big = prod(shape) * np.dtype(dtype).itemsize > 2**32 - 2**28
    options |= {"tile": (CHUNK, CHUNK)} if tiled else {"rowsperstrip": CHUNK}
    options |= {"compression": "zlib", "photometric": "minisblack", "software": CREATOR}
    tifffile.imwrite(path, encoded(), shape=shape, dtype=dtype, bigtiff=big, **options)


def _write_tiff(path: Path, picture: Picture, data: Any, progress: Progress | None) -> None:
    metadata: dict[str, Any] = {"axes": picture.axes, "Creator": CREATOR}
    steps, options = _steps(picture), dict[str, Any]()
    for axis, (step, unit) in steps.items():
        key = "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}"
        metadata |= {key: step, f"{key}Unit": {"inch": "in", "day": "d"}.get(unit, unit)}
    if "X" in steps and "Y" in steps:  # for programs that do not read OME
        resolution = [1 / (steps[axis][0] * factor(axis, steps[axis][1], "cm")) for axis in "XY"]
        options = {"resolution": resolution, "resolutionunit": "CENTIMETER"} if max(resolution) < 2**32 else {}
    planes = (plane for _, plane in planes_of(data, progress))
    write_tiles(path, planes, tuple(data.shape), _saved_type(data), ome=True, metadata=metadata, **options)


def _write_zarr(path: Path, picture: Picture, data: Any, progress: Progress | None) -> None:
    import zarr  # here, since it is slow to import

    steps, axes = _steps(picture), sorted(picture.axes, key="TZYX".index)
    order = [picture.axes.index(axis) for axis in axes]
    data = arranged(data, order)
    described = [
        {"name": axis.lower(), "type": "time" if axis == "T" else "space"}
        | ({"unit": long_name(axis, steps[axis][1])} if axis in steps else {})
        for axis in axes
    ]
    scale = {"type": "scale", "scale": [float(picture.scale[i]) for i in order]}
    level = {"path": "0", "coordinateTransformations": [scale]}
    image = {"name": picture.name or "labels", "axes": described, "datasets": [level]}
    attributes: Any = {"ome": {"version": "0.5", "multiscales": [image], "image-label": {}}, "creator": CREATOR}
    array: Any = zarr.create_group(path, zarr_format=3, attributes=attributes).create_array(
        "0",
        shape=data.shape,
        dtype=_saved_type(data),
        chunks=plane_tiles(data.shape),
        dimension_names=[axis.lower() for axis in axes],
        config={"write_empty_chunks": True},  # none is, and zarr's check costs more than the write
    )
    for box, tile in filled_tiles(data, progress=progress):
        array[box] = as_ids(tile, "Labels")


def _is_saved_zarr(folder: Path) -> bool:
    """Whether a folder holds labels that `save_labels` wrote, and nothing else."""
    if {one.name for one in entries(folder)} != {"zarr.json", "0"}:
        return False
    try:
        about = json.loads((folder / "zarr.json").read_bytes())["attributes"]
        return bool(about["creator"] == CREATOR and "image-label" in about["ome"])
    except (OSError, LookupError, TypeError, ValueError):
        return False


def _write_png(path: Path, picture: Picture, data: Any, progress: Progress | None) -> None:
    if (count := prod(data.shape[:-2])) > 1:
        raise ValueError(f"A PNG holds one plane, and these labels have {count}. Save them as .ome.tif.")
    if prod(data.shape) > MOST_PNG:
        raise ValueError(f"Labels of shape {data.shape} are too large to open again as a PNG. Save them as .ome.tif.")
    plane = as_ids(data[...], "Labels").reshape(data.shape[-2:])
    if plane.max() > 65535:
        raise ValueError(f"A PNG holds ids up to 65535, and these labels have {plane.max()}. Save them as .ome.tif.")
    path.write_bytes(imagecodecs.png_encode(plane.astype(np.uint16)))
