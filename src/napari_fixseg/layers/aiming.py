"""Which object a correcting click is meant for."""

from __future__ import annotations

import numpy as np
from napari.layers import Image, Labels, Points

from ..features.masks import CroppedMask, deepest
from ..features.window import Window, corners
from .axes import Geometry, full_data
from .points import add_points, ids_of, locate, pen_of, pixels_of, set_ids
from .state import viewer_of

SIDE = 1024  # of the square round a click in which labels are looked for


class Click:
    """The last point, with the labels round it and the other points of objects on its plane."""

    def __init__(self, points: Points, geometry: Geometry, labels: Labels | Image | None) -> None:
        self.points, self.geometry, self.labels, self.ids = points, geometry, labels, ids_of(points)
        positions, places = locate(points, geometry, viewer_of(points))
        self.position, self.place = positions[-1], places[-1]
        here = np.array([position == self.position for position in positions[:-1]] + [False]) & (self.ids != 0)
        self.others, self.other_places = self.ids[here], places[here]
        box = Window.centred(self.place, SIDE).clipped(geometry.plane(self.position).shape)
        self.box, self.seen = (slice(0, 1), slice(0, 1)), np.zeros((1, 1), int)
        if box and labels is not None and geometry.takes(full_data(labels).shape):
            self.box, self.seen = box, geometry.overlay(full_data(labels), self.position).read(*box)[0]

    def add(self, *, nearest: bool) -> None:
        """Have the point add to an object on its own plane.

        With `nearest` that is the closest one. So it is too if the point's object was chosen on another plane and
        already has a mask on this one, which would otherwise be taken away and put here. An object that was pointed
        out as lost on this plane comes before both.
        """
        pen, label = pen_of(self.points), int(self.ids[-1])
        wanted, pen.wanted = pen.wanted, None
        owners = np.concatenate([self.seen[self.seen > 0], self.others])
        if wanted and wanted[0] == self.position and wanted[1] not in owners:
            label = wanted[1]
        elif len(owners) and (nearest or (label in owners and label not in self.others)):
            spots = np.vstack([np.argwhere(self.seen > 0) + corners(self.box)[0], self.other_places])
            label = int(owners[np.hypot(*(spots - self.place).T).argmin()])
        self.ids[-1] = label
        set_ids(self.points, self.ids, self.labels if isinstance(self.labels, Labels) else None, len(self.ids) - 1)
        self._anchor(label)

    def take_away(self) -> None:
        """Have a background point cut the label under it again."""
        at = np.rint(self.place - corners(self.box)[0]).astype(int)
        if ((at >= 0) & (at < self.seen.shape)).all():
            self._anchor(int(self.seen[tuple(at)]))

    def _anchor(self, label: int) -> None:
        """A mask that has no point gets one, or the new point alone would decide what becomes of it."""
        if label > 0 and label not in self.others and (piece := CroppedMask.tight(self.box, self.seen == label)).area:
            geometry = self.geometry
            anchor = pixels_of(self.points, geometry, viewer_of(self.points))[-1]
            anchor[[geometry.row_axis, geometry.col_axis]] = far_from(piece, self.place)
            add_points(self.points, anchor[None, geometry.dropped :], np.array([label]))


def missed(points: Points, geometry: Geometry) -> bool:
    """Whether the last point is beside the image."""
    axes = [geometry.row_axis, geometry.col_axis]
    at = pixels_of(points, geometry, viewer_of(points))[-1, axes]
    return bool(((at < -0.5) | (at >= np.take(geometry.data.shape, axes) - 0.5)).any())


def far_from(piece: CroppedMask, place: np.ndarray) -> np.ndarray:
    """A point deep in a piece, and well away from `place`."""
    rows, cols = np.ogrid[piece.box]
    away = np.hypot(rows - place[0], cols - place[1])
    return deepest(CroppedMask(piece.box, piece.mask & (away >= np.median(away[piece.mask]))))[1]
