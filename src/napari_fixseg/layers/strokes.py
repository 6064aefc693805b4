"""Noting the user's strokes on the objects that we cut.

The pixels alone cannot tell a cut from the same object painted by hand after that cut was undone.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Labels

from ..features.masks import CroppedMask
from ..features.window import union
from .axes import Geometry, full_data
from .ledger import Ledger
from .state import remembered


@dataclass
class _Brush:
    geometry: Geometry | None = None

    def on_paint(self, event: Any) -> None:
        data, objects = full_data(event.source), remembered(event.source, Ledger).objects
        if self.geometry is None or tuple(data.shape) != self.geometry.shape:
            return
        known, strokes = {label for own in objects.values() for label in own}, defaultdict(list)
        for edit in event.value:
            if np.ndim(label := edit[-1]) == 0 and int(label) in known:  # our own edits have a value for each pixel
                strokes[int(label)].append(_pixels(edit))
        for label, dabs in strokes.items():
            pixels = np.hstack(dabs)
            for position, own in objects.items():
                if label in own:
                    plane = self.geometry.overlay(data, position)
                    here = np.equal(pixels[list(plane.at)].T, list(plane.at.values())).all(1)
                    if here.any():
                        stroke = pixels[[plane.row_axis, plane.col_axis]][:, here]
                        own[label].painted = _joined(own[label].painted, *stroke)


def follow_strokes(labels: Labels, geometry: Geometry) -> None:
    brush = remembered(labels, _Brush)
    brush.geometry = geometry
    labels.events.paint.connect(brush.on_paint)


def _pixels(edit: Any) -> np.ndarray:
    """napari gives an edit as coordinates, or as a box and a mask in it, which is None if it is full."""
    where, mask = edit[:2]
    if not isinstance(where[0], slice):
        return np.array(where).reshape(len(where), -1)
    inside = np.argwhere(np.ones([side.stop - side.start for side in where], bool) if mask is None else mask)
    return np.transpose(inside + [side.start for side in where])


def _joined(piece: CroppedMask | None, rows: np.ndarray, cols: np.ndarray) -> CroppedMask:
    box = slice(int(rows.min()), int(rows.max()) + 1), slice(int(cols.min()), int(cols.max()) + 1)
    box = union(box, piece.box) if piece else box
    mask = piece.on(box) if piece else np.zeros([side.stop - side.start for side in box], bool)
    mask[rows - box[0].start, cols - box[1].start] = True
    return CroppedMask(box, mask)
