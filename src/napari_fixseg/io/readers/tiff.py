"""TIFF files. tifffile finds the pages and decodes; tiles are fetched here, since its zarr store is slow for that."""

from __future__ import annotations

import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ...arrays import CHUNK
from ...arrays.grid import Shape, chunk_box
from ...arrays.lazy import LazyArray, cached
from ...files import naming_errors, watch
from ..units import Step, calibration, factor, known
from .stored import Positions, StoredImage, checked, named

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".tf2", ".lsm", ".stk", ".svs", ".ndpi", ".qptiff", ".scn")
PRINT_DPI = (120, 144, 150, 180, 192, 200, 220, 240, 300, 350, 360, 400, 600, 720, 1200, 2400)
ASIDES = ("thumbnail", "label", "macro", "overview", "label image", "macro image")  # beside a scanned slide


class _File:
    """Stays open as long as its arrays live, so that they stay right when another file takes its name."""

    def __init__(self, path: Path) -> None:
        # Micro-Manager's positions and calibration are in its OME metadata.
        self.tiff, self.lock = tifffile.TiffFile(path, is_mmstack=False), threading.RLock()
        weakref.finalize(self, self.tiff.close)
        self.check_open, self.check_named = watch(self.tiff.filehandle.fileno()), watch(path)
        self._others: dict[str, Callable[[], None]] = {}

    @contextmanager
    def handle(self, page: Any) -> Iterator[Any]:
        """The file that holds a page. An OME-TIFF may have more of them than can be open at once."""
        with self.lock:
            handle = page.parent.filehandle
            closed = handle.closed
            handle.open()
            try:
                yield handle
            finally:
                if closed:
                    handle.close()
                    self._others.setdefault(handle.path, watch(Path(handle.path)))()


def open_tiff(path: Path, labels: bool = False) -> Positions:
    file = _File(path)
    found = _series(file.tiff)
    pixels: list[Any] = [None] * len(found)
    if found[0].kind == "ome":
        images = ElementTree.fromstring(file.tiff.ome_metadata or "").findall("{*}Image")
        if len(images) != len(file.tiff.series):  # tifffile leaves out those whose files are missing
            images = [next(image for image in images if image.get("Name", "") == one.name) for one in file.tiff.series]
        pixels = [images[file.tiff.series.index(one)].find("{*}Pixels") for one in found]
    openers = [partial(_stored, file, *pair, labels) for pair in zip(found, pixels, strict=True)]
    return named([one.name for one in found], openers)


def is_whole_folder(files: list[Path]) -> bool:
    """Whether the files are one OME-TIFF, of which opening any opens all."""
    if files[0].suffix.lower() not in SUFFIXES:
        return False
    with naming_errors(files[0]), tifffile.TiffFile(files[0]) as tiff:
        parts = ElementTree.fromstring(tiff.ome_metadata or "<OME/>").findall(".//{*}UUID")
    names = {part.get("FileName") for part in parts}
    return len(names) > 1 and names >= {file.name for file in files}


def _series(tiff: Any) -> list[Any]:
    if not tiff.series:
        raise ValueError("it holds no image.")
    _check_description(tiff)
    first, *others = found = tiff.series
    if first.kind in ("generic", "uniform", "shaped"):  # which tifffile also falls back on where pages are missing
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        headless = tiff.is_imagej and tiff.filehandle.size > 2 * first.nbytes + 2**16
        if headless or any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise ValueError("it has fewer planes than its header says. Was it copied in full?")
    kinds = {(one.shape, one.dtype, len(one), one.name) for one in found}
    if others and first.kind == "shaped" and len(first) == len(kinds) == 1:  # frames appended one at a time
        pages = [one[0] for one in found]
        return [tifffile.TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, "I" + first.axes)]
    return [first, *(one for one in others if not _is_aside(one))]


def _check_description(tiff: Any) -> None:
    """OME's is often last in the file. tifffile does without one that is cut short, and so loses the calibration."""
    form, start = tiff.tiff, tiff.pages.first.offset
    tiff.filehandle.seek(start)
    for number in range(struct.unpack(form.tagnoformat, tiff.filehandle.read(form.tagnosize))[0]):
        tag = tifffile.TiffTag.fromfile(tiff, offset=start + form.tagnosize + number * form.tagsize, validate=False)
        if tag.name == "ImageDescription" and tag.valueoffset + tag.count > tiff.filehandle.size:
            raise ValueError("it ends before its description does. Was it copied in full?")


def _is_aside(series: Any) -> bool:
    return bool(series.keyframe.is_reduced or (series.kind != "shaped" and series.name.lower() in ASIDES))


def _stored(file: _File, series: Any, pixels: Any, labels: bool) -> StoredImage:
    levels, letters = zip(*(_level(file, level) for level in series.levels), strict=True)
    axes, page, tiff = letters[0], series.keyframe, file.tiff
    if not (labels or tiff.is_imagej or tiff.is_ome) and page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        colours = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8).T
        if np.ptp(colours, axis=1).any() and not _is_ramp(colours):
            levels = tuple(_coloured(level, colours) for level in levels)
    if pixels is not None:
        sizes = {x: (pixels.get(f"PhysicalSize{x}"), pixels.get(f"PhysicalSize{x}Unit", "µm")) for x in "ZYX"}
        names = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
        return StoredImage(levels, axes, calibration(T=_ome_interval(pixels), **sizes), names)
    steps, imagej_step = _steps(tiff, page)
    if tiff.is_imagej and "T" not in axes and "T" in steps and "spacing" not in (tiff.imagej_metadata or {}):
        axes = axes.replace("Z", "T")  # ImageJ calls the planes of any plain stack slices
    bare = series.kind == "shaped" and not any("axes" in one for one in tiff.shaped_metadata or ())
    return StoredImage(levels, axes, steps, (), imagej_step, maybe_frames=bare and page.shaped[0] > 1)


def _is_ramp(colours: np.ndarray) -> bool:
    """Whether a palette only tints intensities, as those of microscopes do."""
    return bool((np.diff(colours.sum(axis=1, dtype=int)) >= 0).mean() > 0.9)


def _coloured(array: LazyArray, colours: np.ndarray) -> LazyArray:
    def read(box: Any) -> np.ndarray:
        return colours[array.read((*box[:-1], slice(0, 1, 1)))[..., 0]][..., box[-1]]

    return LazyArray((*array.shape[:-1], 3), np.uint8, read)


def _ome_interval(pixels: Any) -> tuple[Any, Any]:
    if float(pixels.get("TimeIncrement", 0)):
        return pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    planes = [
        one for one in pixels.findall("{*}Plane") if one.get("DeltaT") and one.get("TheZ") == one.get("TheC") == "0"
    ]
    if len(planes) < 2:
        return None, None
    times = sorted(float(plane.get("DeltaT")) for plane in planes)
    return np.median(np.diff(times)), planes[0].get("DeltaTUnit", "s")


def _steps(tiff: Any, page: Any) -> tuple[dict[str, Step], tuple[float, float] | None]:
    """The calibration of a file that is not OME, and the pixel size that ImageJ measures with if that is another."""
    if tiff.is_lsm:
        lsm = tiff.lsm_metadata
        sizes = {axis: (lsm[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "ZYX"}
        return calibration(T=(lsm.get("TimeIntervall"), "s"), **sizes), None
    if tiff.is_svs:
        return calibration(X=(page.description.partition("MPP =")[2].partition("|")[0], "µm")), None
    meta = tiff.imagej_metadata or {}
    x, y = (1 / value if value > 0 else 1.0 for value in page.resolution)
    unit = meta.get("unit") or {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    name = known("X", unit)
    dpi = 1 / (x * factor("X", name, "inch")) if name else 0
    printed = name in ("inch", "cm") and (
        round(dpi) in PRINT_DPI or (dpi < 101 and "unit" not in meta) or round(dpi) in (72, 96)
    )
    given: dict[str, tuple[Any, Any]] = {"T": (meta.get("finterval"), meta.get("tunit", "s"))}
    if name and not printed:
        given |= {"X": (x, name), "Y": (y, meta.get("yunit", name))}
        if "unit" in meta:
            given["Z"] = meta.get("spacing", 1), meta.get("zunit", name)  # ImageJ leaves out a spacing of 1
        else:
            given |= {axis: (step * factor(axis, name, "µm"), "µm") for axis, step in (("Y", y), ("X", x))}
    steps = calibration(**given)
    applied = unit is not None and x != 1 and round(dpi) != 72 and x != steps.get("X", (None,))[0]
    return steps, (y, x) if applied else None


def _level(file: _File, series: Any) -> tuple[LazyArray, str]:
    """A series as its pages' axes, then (separate samples, depth, rows, columns, interleaved samples)."""
    key = series.keyframe
    dims = [(axis, n) for axis, n in zip(series.axes, series.shape, strict=True) if n > 1]
    inner = ""
    for default, n in zip("SXYZC", key.shaped[::-1], strict=True):
        if n > 1 and (not dims or dims[-1][1] != n):
            raise ValueError(
                f"its pages of shape {key.shape} do not make up the shape {series.shape} that it declares."
            )
        axis = dims.pop()[0] if n > 1 else default if default in "YX" else "?"
        inner = ("C" if axis == "S" and default == "C" else axis) + inner
    axes, lead = "".join(axis for axis, _ in dims) + inner, tuple(n for _, n in dims)
    if any(axes.count(axis) > 1 for axis in "YX") or not set("YX") <= set(axes):
        axes = axes[:-3].replace("Y", "?").replace("X", "?") + "YX" + axes[-1]
    axes = axes[:-1] + ("S" if key.shaped[-1] == 1 and "S" not in axes else axes[-1])
    offset = series.dataoffset if not series.is_multifile else None
    if offset is None and len(series) != prod(lead):
        raise ValueError(f"it has {len(series)} of the {prod(lead)} planes that it declares. Was it copied in full?")
    chunks, load = _mapped(file, series, offset) if offset is not None else _segmented(file, series)
    padding, count = (None,) * len(lead), len(lead)

    def chunk(place: Shape) -> np.ndarray:
        return load(int(np.ravel_multi_index(place[:count], lead)) if lead else 0, place[count:])[padding]

    check = file.check_named if series.is_multifile else file.check_open  # the others of a set are opened by name
    return cached(lead + key.shaped, key.dtype, (1,) * count + chunks, checked(chunk, check), axes), axes


def _mapped(file: _File, series: Any, offset: int) -> tuple[Shape, Any]:
    """Uncompressed planes that follow each other. Beyond 4 GB, ImageJ writes a header for the first one only."""
    key = series.keyframe
    rows, cols, samples = key.shaped[2:]
    chunks = (1, 1, *((rows, cols) if rows * cols <= 4 * CHUNK**2 else (min(rows, CHUNK), min(cols, CHUNK))), samples)
    dtype = key.dtype.newbyteorder(key.parent.byteorder)
    if offset + series.nbytes > key.parent.filehandle.size:
        raise ValueError("it ends before its last plane. Was it copied in full?")

    def load(number: int, place: Shape) -> np.ndarray:
        with file.handle(key) as handle:
            plane = handle.memmap_array(dtype, key.shaped, offset + number * key.nbytes)
        return np.array(plane[chunk_box(place, chunks, key.shaped)], key.dtype)

    return chunks, load


def _segmented(file: _File, series: Any) -> tuple[Shape, Any]:
    """Tiles, or strips. Thin strips are taken several at a time."""
    key = series.keyframe
    planes, depth, rows, cols, samples = key.shaped
    size = (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else (1, min(key.rowsperstrip, rows), cols)
    grid = (planes, *(ceil(n / step) for n, step in zip((depth, rows, cols), size, strict=True)))
    if len(key.dataoffsets) < prod(grid):
        raise ValueError(f"it has {len(key.dataoffsets)} of the {prod(grid)} pieces that planes of {key.shape} need.")
    group = 1 if key.is_tiled else min(grid[2], max(1, CHUNK**2 // prod(size)))
    chunks = (1, size[0], size[1] * group, size[2], samples)

    def load(number: int, place: Shape) -> np.ndarray:
        with file.lock:
            page = series[number]
        if page is None:
            raise ValueError(f"plane {number} is missing. Are all the files of the set in its folder?")
        block = np.zeros(chunks, key.dtype)
        for step, row in enumerate(range(place[2] * group, min((place[2] + 1) * group, grid[2]))):
            index = ((place[0] * grid[1] + place[1]) * grid[2] + row) * grid[3] + place[3]
            if not page.databytecounts[index]:
                continue
            with file.handle(page) as handle:
                handle.seek(page.dataoffsets[index])
                data = handle.read(page.databytecounts[index])
            part = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.keyframe.jpegheader)[0]
            if part.shape == chunks[1:]:
                return part[None]  # a copy of a plane that is one strip would double its memory
            block[0, : part.shape[0], step * size[1] : step * size[1] + part.shape[1], : part.shape[2]] = part
        return block

    return chunks, load
