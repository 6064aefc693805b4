"""Outlines as ImageJ ROIs. They run along the pixels' edges, so ImageJ fills exactly the labelled pixels."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from ..files import replacing
from ..progress import Progress
from .picture import Picture
from .writing import Tile, labels_of, planes_of

MOST_SHORT = 2**15 - 1  # a polygon's coordinates have 16 bits; a shape's are floats
MOVE, LINE, CLOSE = 0, 1, 4  # the steps of a shape
# The pixels around a vertex, as bits: 1 upper left, 2 upper right, 4 lower left, 8 lower right.
# How many times an outline turns there:
TURNS = np.array([0, 1, 1, 0, 1, 0, 2, 1, 1, 2, 0, 1, 0, 1, 1, 0])
FALLING = 1 + 8


def save_rois(path: str | Path, picture: Picture, *, progress: Progress | None = None) -> None:
    """Write a .zip for ImageJ's ROI Manager, with one ROI for each object and plane, holes and all parts included."""
    path = Path(path)
    if path.suffix.lower() != ".zip":
        raise ValueError(f"ImageJ reads a set of ROIs from a .zip file, not from '{path.name}'.")
    data = labels_of(picture)
    digits = max(4, len(str(max(prod(data.shape[:-2]), *data.shape[-2:]))))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, (index, plane) in enumerate(planes_of(data, progress), 1):
            at = {axis: i + 1 for axis, i in zip(picture.axes, index, strict=False)}
            for label, loops in _outlines(plane):
                roi = _roi(loops)
                roi.t_position, roi.z_position = at.get("T", 0), at.get("Z", 0)
                # ImageJ's own kind of name, from which the ROI Manager takes the plane if the stack is no hyperstack.
                where = (number, (roi.top + roi.bottom) // 2, (roi.left + roi.right) // 2)
                roi.name = "-".join([*(f"{n:0{digits}}" for n in where[not at :]), f"label{label}"])
                archive.writestr(f"{roi.name}.roi", roi.tobytes())


def _roi(loops: list[np.ndarray]) -> ImagejRoi:
    points = np.concatenate(loops)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    roi = ImagejRoi(left=left, top=top, right=right, bottom=bottom)
    if len(loops) == 1 and max(right, bottom, len(points)) <= MOST_SHORT:
        roi.roitype, roi.n_coordinates, roi.integer_coordinates = ROI_TYPE.TRACED, len(points), points - (left, top)
        return roi
    steps = [np.r_[MOVE, np.insert(loop, 0, LINE, axis=1).ravel()[1:], CLOSE] for loop in loops]
    roi.multi_coordinates = np.concatenate(steps).astype(np.float32)  # ImageJ fills it by the even-odd rule
    roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi


def _vertices(tile: Tile) -> np.ndarray:
    """Rows of (label, y, x, bit) for the pixels around each vertex where an outline may turn."""
    top, left, labels = tile
    padded = np.pad(labels, 1)
    a, b, c, d = around = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    likely = ((a != b) | (c != d)) & ((a != c) | (b != d))
    likely[[0, -1]] = likely[:, [0, -1]] = True  # the next tile decides
    y, x = np.nonzero(likely)
    rows = np.concatenate(
        [np.column_stack([one[y, x], y + top, x + left, np.full(len(y), 1 << i)]) for i, one in enumerate(around)]
    )
    return rows[rows[:, 0] > 0]


def _outlines(plane: Iterator[Tile]) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each label, and its closed loops as (x, y) corners."""
    found = [_vertices(tile) for tile in plane]
    if not found:
        return
    rows = np.concatenate(found)
    rows = rows[np.lexsort(rows.T[2::-1])]
    starts = np.flatnonzero(np.diff(rows[:, :3], axis=0, prepend=0).any(axis=1))
    bits = np.add.reduceat(rows[:, 3], starts)
    corners, bits = np.repeat(rows[starts, :3], TURNS[bits], axis=0), np.repeat(bits, TURNS[bits])
    # In this order, corners 2n and 2n + 1 end a horizontal edge; sorted by column, they end a vertical one.
    # Where pixels touch diagonally there are two corners, and their order keeps those pixels in one loop.
    tie = np.arange(len(corners)) * np.where(bits == FALLING, -1, 1)
    by_column = np.lexsort((tie, corners[:, 1], corners[:, 2], corners[:, 0])).reshape(-1, 2)
    vertical = np.empty(len(corners), int)
    vertical[by_column] = by_column[:, ::-1]
    following, seen, points = vertical.tolist(), bytearray(len(corners)), corners[:, :0:-1]
    labels, firsts = np.unique(corners[:, 0], return_index=True)
    for label, first, last in zip(labels.tolist(), firsts, [*firsts[1:], len(corners)], strict=True):
        loops = []
        while (at := seen.find(0, first, last)) >= 0:
            loop, first = list[int](), at
            while not seen[at]:
                seen[at] = seen[at ^ 1] = True
                loop += at, at ^ 1
                at = following[at ^ 1]
            loops.append(points[loop])
        yield label, loops
