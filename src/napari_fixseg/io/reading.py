"""Opening images and labels, lazily, with their axes and calibration."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import as_ids
from ..arrays.grid import Box
from ..arrays.lazy import LazyArray, arranged
from ..files import naming_errors
from .picture import Picture
from .readers import folders, stills, tiff, vendors
from .readers.stored import Positions, StoredImage, as_picture, tidied, with_named_errors

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".mts")
SUFFIXES = (*tiff.SUFFIXES, ".zarr", *stills.SUFFIXES, *VIDEO_SUFFIXES, *vendors.SUFFIXES)
ZARR_FILES = ("zarr.json", ".zgroup", ".zarray")


def positions(path: str | Path) -> list[str]:
    """The names of a file's series, of a plate's wells and fields, or of a folder's sequences. Often just "0"."""
    with naming_errors(Path(path)):
        return list(_positions(Path(path), False))


def open_picture(path: str | Path, *, position: str | int | None = None, axes: str | None = None) -> Picture:
    """An image file, or a folder of frames. Pixels are read when they are indexed.

    `position` is one of `positions(path)`, or its index, and is needed where there are several. `axes`, such as
    "TYX", replaces what the file says or what is guessed. Axes of length one are left out.
    """
    picture = _open(Path(path), position, axes, False)
    for index, level in enumerate(picture.levels):
        level.reopen = partial(_reopened, Path(path).absolute(), position, axes, index)
    return picture


def open_labels(path: str | Path, *, position: str | int | None = None, like: Picture | None = None) -> Picture:
    """Labels as integers, lazily, at full resolution. A palette gives its indices, and an OME-Zarr image its labels.

    With `like`, the image that they belong to, they get its axes and calibration, and must have its shape without
    channels, or that of its last axes.
    """
    path = Path(path)
    picture = _open(path, position, None, True)
    data, axes = picture.data, picture.axes
    if axes.endswith("S"):
        data, axes = _grey(data, path), axes[:-1]
    if like is not None:
        data, axes = _fitted(data, axes, like, path)
    elif "C" in axes and "T" not in axes and not picture.channel_names:
        axes = axes.replace("C", "T")  # tifffile saves three or four frames as the planes of a colour image
    elif "C" in axes:
        raise ValueError(f"'{path}' has channels (axes {axes}, shape {data.shape}), and labels have none.")
    if data.dtype not in (np.uint8, np.uint16):
        read = data.read
        data = LazyArray(data.shape, np.int32, lambda box: as_ids(read(box), f"The labels in '{path}'"))
    data.reopen = partial(_reopened_labels, path.absolute(), position, like)
    return Picture((data,), axes, (), (), picture.name).calibrated(picture.steps | (like or picture).steps)


def frames_in(folder: Path) -> list[Path]:
    kinds = tiff.SUFFIXES + stills.SUFFIXES
    named = (one for one in folder.iterdir() if one.suffix.lower() in kinds and one.name[0] not in ".~")
    return sorted(filter(Path.is_file, named))


def _reopened(path: Path, position: str | int | None, axes: str | None, level: int) -> LazyArray:
    return open_picture(path, position=position, axes=axes).levels[level]


def _reopened_labels(path: Path, position: str | int | None, like: Picture | None) -> LazyArray:
    return open_labels(path, position=position, like=like).data


def _grey(data: LazyArray, path: Path) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        block = data.read((*box, slice(0, 3, 1)))
        if (block != block[..., :1]).any():
            raise ValueError(f"'{path}' is a colour image. Labels must be grey, or the indices of a palette.")
        return block[..., 0]

    return LazyArray(data.shape[:-1], data.dtype, read)


def _fitted(data: LazyArray, axes: str, like: Picture, path: Path) -> tuple[LazyArray, str]:
    """Labels in the image's axes. Their own letters count only for the order, as masks are often saved without."""
    sizes = {axis: n for axis, n in zip(like.axes, like.data.shape, strict=True) if axis not in "CS"}
    long = [axis for axis, n in sizes.items() if n > 1 or axis in "YX"]
    for letters in (list(axes), long[-data.ndim :]):
        if tuple(sizes.get(axis) for axis in letters) == data.shape:
            kept = [axis for axis in sizes if axis in letters or len(letters) == len(long)]
            return arranged(data, [letters.index(x) if x in letters else None for x in kept]), "".join(kept)
    raise ValueError(f"'{path}' has shape {data.shape}, but the image without its channels has {(*sizes.values(),)}.")


def _open(path: Path, position: str | int | None, axes: str | None, labels: bool) -> Picture:
    with naming_errors(path):
        found = _positions(path.absolute(), labels)
    names = list(found)
    if len(names) == 1 and (position is None or labels):  # one file of labels may serve one position of many
        chosen = names[0]
    elif position in names:
        chosen = str(position)
    elif str(position).isdecimal() and int(str(position)) < len(names):
        chosen = names[int(str(position))]
    else:
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        fault = f"{len(names)} positions" if position is None else f"no position {position!r}"
        raise ValueError(f"'{path}' has {fault}. Choose a position from: {listed}")
    name = path.absolute().parent.name if path.name in ZARR_FILES else path.absolute().name
    name = re.sub(r"(?i)(\.ome)?\.[a-z]\w*$", "", name) if path.is_file() or name.lower().endswith(".zarr") else name
    with naming_errors(path):
        picture = as_picture(found[chosen](), name if len(names) == 1 else f"{name} {chosen}", axes)
    return replace(picture, levels=tuple(with_named_errors(level, path) for level in picture.levels))


def _positions(path: Path, labels: bool) -> Positions:
    if not path.exists():
        raise ValueError("there is no such file or folder.")
    suffix = path.suffix.lower()
    if path.name in ZARR_FILES or any((path / name).exists() for name in ZARR_FILES):
        from .readers.ngff import open_zarr  # here, as is PyAV, since each takes a while to import

        return open_zarr(path if path.is_dir() else path.parent, labels)
    if path.is_dir():
        files = frames_in(path)
        if not files:
            raise ValueError("the folder has no TIFF, PNG or JPEG frames, and is not an OME-Zarr.")
        if tiff.is_whole_folder(files):
            return tiff.open_tiff(files[0], labels)
        return folders.open_folder(files, partial(_frame, labels=labels))
    if suffix in tiff.SUFFIXES:
        return tiff.open_tiff(path, labels)
    if suffix in stills.SUFFIXES:
        return stills.open_still(path, labels)
    if suffix in VIDEO_SUFFIXES:
        from .readers.video import open_video

        return open_video(path)
    return vendors.open_vendor(path)


def _frame(path: Path, labels: bool) -> StoredImage:
    with naming_errors(path):
        stored = tidied(next(iter(_positions(path, labels).values()))())
    return replace(stored, levels=[with_named_errors(stored.levels[0], path)])
