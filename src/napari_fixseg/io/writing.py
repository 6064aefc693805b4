"""Labels as calibrated OME-TIFF and OME-Zarr."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby, product
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from ..arrays import CHUNK, as_ids
from ..arrays.grid import Shape
from ..arrays.tiles import filled_tiles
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


class Planes:
    """The planes of an array of labels, whose last axes are rows and columns."""

    def __init__(self, data: Any, progress: Progress | None = None) -> None:
        self.data, self.progress = data, progress
        self.lead, self.shape = tuple(data.shape[:-2]), tuple(data.shape[-2:])
        self.dtype = np.dtype(data.dtype if data.dtype in (np.uint8, np.uint16) else np.int32)

    def __iter__(self) -> Iterator[tuple[Shape, Iterator[Tile]]]:
        """Each plane's index, and its tiles that are not empty, row by row."""
        tiles = filled_tiles(self.data, progress=self.progress)
        planes = groupby(tiles, lambda tile: tuple(side.start for side in tile[0][:-2]))
        filled = next(planes, None)
        for index in np.ndindex(self.lead):
            if filled and filled[0] == index:
                yield index, ((box[-2].start, box[-1].start, self._ids(tile)) for box, tile in filled[1])
                filled = next(planes, None)
            else:
                yield index, iter(())

    def _ids(self, tile: np.ndarray) -> np.ndarray:
        return as_ids(tile.reshape(tile.shape[-2:]), "Labels").astype(self.dtype, copy=False)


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
    suffix, tiles = path.suffix.lower(), labels_of(picture, progress)
    with replacing(path, _is_saved_zarr if suffix == ".zarr" else None) as draft:
        {".zarr": _write_zarr, ".png": _write_png}.get(suffix, _write_tiff)(draft, picture, tiles)


def labels_of(picture: Picture, progress: Progress | None = None) -> Planes:
    data = as_array(picture.data, "Labels")
    if picture.axes not in ("YX", "TYX", "ZYX", "TZYX", "ZTYX") or len(picture.axes) != len(data.shape):
        raise ValueError(f"Labels have the axes YX, after any of T and Z, not {picture.axes} of shape {data.shape}.")
    return Planes(data, progress)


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


def _write_tiff(path: Path, picture: Picture, tiles: Planes) -> None:
    metadata: dict[str, Any] = {"axes": picture.axes, "Creator": CREATOR}
    steps, options = _steps(picture), dict[str, Any]()
    for axis, (step, unit) in steps.items():
        key = "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}"
        metadata |= {key: step, f"{key}Unit": {"inch": "in", "day": "d"}.get(unit, unit)}
    if "X" in steps and "Y" in steps:  # for programs that do not read OME
        resolution = [1 / (steps[axis][0] * factor(axis, steps[axis][1], "cm")) for axis in "XY"]
        options = {"resolution": resolution, "resolutionunit": "CENTIMETER"} if max(resolution) < 2**32 else {}
    planes = (plane for _, plane in tiles)
    write_tiles(path, planes, tiles.lead + tiles.shape, tiles.dtype, ome=True, metadata=metadata, **options)


def _write_zarr(path: Path, picture: Picture, tiles: Planes) -> None:
    import zarr  # here, since it is slow to import

    steps, axes = _steps(picture), sorted(picture.axes, key="TZYX".index)
    order = [picture.axes.index(axis) for axis in axes]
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
        shape=tuple(picture.data.shape[i] for i in order),
        dtype=tiles.dtype,
        chunks=(*(1 for _ in tiles.lead), *(min(CHUNK, n) for n in tiles.shape)),
        dimension_names=[axis.lower() for axis in axes],
        config={"write_empty_chunks": True},  # none is, and zarr's check costs more than the write
    )
    for index, plane in tiles:
        for top, left, tile in plane:
            array[(*(index[i] for i in order[:-2]), slice(top, top + CHUNK), slice(left, left + CHUNK))] = tile


def _is_saved_zarr(folder: Path) -> bool:
    """Whether a folder holds labels that `save_labels` wrote, and nothing else."""
    if {one.name for one in entries(folder)} != {"zarr.json", "0"}:
        return False
    try:
        about = json.loads((folder / "zarr.json").read_bytes())["attributes"]
        return bool(about["creator"] == CREATOR and "image-label" in about["ome"])
    except (OSError, LookupError, TypeError, ValueError):
        return False


def _write_png(path: Path, picture: Picture, tiles: Planes) -> None:
    if prod(tiles.lead) > 1:
        raise ValueError(f"A PNG holds one plane, and these labels have {prod(tiles.lead)}. Save them as .ome.tif.")
    if prod(tiles.shape) > MOST_PNG:
        raise ValueError(f"Labels of shape {tiles.shape} are too large to open again as a PNG. Save them as .ome.tif.")
    plane = as_ids(tiles.data[...], "Labels").reshape(tiles.shape)
    if plane.max() > 65535:
        raise ValueError(f"A PNG holds ids up to 65535, and these labels have {plane.max()}. Save them as .ome.tif.")
    path.write_bytes(imagecodecs.png_encode(plane.astype(np.uint16)))
