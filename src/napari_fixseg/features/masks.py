"""Masks that are stored only where they are, and how overlapping ones share their pixels."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from .window import Box, bounds, corners, overlap, within


class CroppedMask(NamedTuple):
    """A mask inside a box of the image."""

    box: Box
    mask: np.ndarray

    @classmethod
    def tight(cls, box: Box, mask: np.ndarray) -> CroppedMask:
        """The piece cropped to its pixels. An empty one keeps a single false pixel."""
        inner = bounds(mask) or (slice(0, 1), slice(0, 1))
        return cls(inner, mask[inner].copy()).placed(box)

    def placed(self, outer: Box) -> CroppedMask:
        """In the image, if its box was counted from the corner of `outer`."""
        rows, cols = (slice(a.start + b.start, a.stop + b.start) for a, b in zip(self.box, outer, strict=True))
        return CroppedMask((rows, cols), self.mask)

    def on(self, box: Box) -> np.ndarray:
        """The mask as seen in another box."""
        mask = np.zeros([side.stop - side.start for side in box], bool)
        if shared := overlap(self.box, box):
            mask[within(shared, box)] = self.mask[within(shared, self.box)]
        return mask

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def centre(self) -> np.ndarray:
        return np.asarray(np.argwhere(self.mask).mean(0) + corners(self.box)[0])

    @property
    def checksum(self) -> int:
        """Of a tight piece. Equal for equal masks, and zero for an empty one."""
        return zlib.crc32(corners(self.box).tobytes() + self.mask.tobytes()) or 1 if self.mask.any() else 0

    def holds(self, points: np.ndarray) -> np.ndarray:
        first, last = corners(self.box)
        held = np.asarray(((points >= first) & (points <= last)).all(1))
        held[held] = self.mask[tuple((points[held] - first).astype(int).T)]
        return held


def masks_of(labels: np.ndarray) -> dict[int, CroppedMask]:
    """Each object in a plane of labels."""
    if not labels.any():
        return {}
    if labels.max() <= labels.size:
        ids, dense = np.arange(1, int(labels.max()) + 1), labels
    else:  # scipy would make a list as long as the largest id
        ids = np.unique(labels[labels != 0])
        dense = np.searchsorted(ids, labels, side="right")
    return {
        int(i): CroppedMask(box, labels[box] == i)
        for i, box in zip(ids, ndimage.find_objects(dense), strict=True)
        if box
    }


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """From the outline, positive inside."""
    inside, outside = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return np.asarray(np.where(mask, inside - 0.5, 0.5 - outside).clip(-1e3, 1e3))


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return int(np.count_nonzero(first & second)) / max(1, int(np.count_nonzero(first | second)))


def depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest one outside the mask."""
    padded = cv2.copyMakeBorder(np.ascontiguousarray(mask).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]


def girth(mask: np.ndarray) -> float:
    """An object's size: the root of a disc's area, and less for a thin shape, which needs a closer look."""
    return float(np.sqrt(np.sqrt(np.pi * np.count_nonzero(mask)) * depth(mask).max()))


def deepest(piece: CroppedMask) -> tuple[float, np.ndarray]:
    """A piece's greatest depth, and where in the image that is."""
    depths = depth(piece.mask)
    return float(depths.max()), corners(piece.box)[0] + np.unravel_index(depths.argmax(), depths.shape)


def components(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8))[1]


def filled(mask: np.ndarray) -> np.ndarray:
    """All that lies within the outline of a mask's largest part."""
    outlines = cv2.findContours(np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
        0
    ]
    largest = [max(outlines, key=cv2.contourArea)]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), largest, 0, (1,), cv2.FILLED).view(bool)


def cells_of(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The index of the cells that hold the points; those off the grid are left out."""
    cells = np.rint(points).astype(int)
    rows, cols = cells[((cells >= 0) & (cells < shape)).all(1)].T
    return rows, cols


def parts_at(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The connected parts of a mask that hold one of the points."""
    parts = components(mask)
    keep = np.zeros(parts.max() + 1, bool)
    keep[parts[cells_of(points.clip(0, np.array(mask.shape) - 1), mask.shape)]] = True
    keep[0] = False
    return np.asarray(keep[parts])


def touching(boxes: Sequence[Box], others: Sequence[Box] | None = None) -> list[list[int]]:
    """For each box, which of `others` overlap it; by default, which of the other boxes."""
    sides = [(rows.start, rows.stop, cols.start, cols.stop) for rows, cols in (boxes if others is None else others)]
    order = np.argsort([side[0] for side in sides])
    top, bottom, left, right = np.array(sides, int).reshape(-1, 4)[order].T.copy()
    reach, found = np.maximum.accumulate(bottom), []
    for i, (rows, cols) in enumerate(boxes):  # only a band of the boxes, sorted by their tops, is looked at
        band = slice(reach.searchsorted(rows.start, "right"), top.searchsorted(rows.stop))
        near = order[band][(bottom[band] > rows.start) & (left[band] < cols.stop) & (right[band] > cols.start)]
        found.append([j for j in sorted(near.tolist()) if j != i or others is not None])
    return found


def share_out(pieces: Sequence[CroppedMask], claims: Sequence[np.ndarray]) -> list[CroppedMask]:
    """Give each contested pixel to the piece with the strongest claim on it, and to the earlier one in a tie."""
    shares = []
    for i, others in enumerate(touching([piece.box for piece in pieces])):
        box, mask = pieces[i].box, pieces[i].mask.copy()
        for j in others:
            shared = overlap(box, pieces[j].box)
            assert shared is not None
            mine, theirs = within(shared, box), within(shared, pieces[j].box)
            beaten = np.less_equal if j < i else np.less
            mask[mine] &= ~(pieces[j].mask[theirs] & beaten(claims[i][mine], claims[j][theirs]))
        shares.append(CroppedMask(box, mask))
    return shares
