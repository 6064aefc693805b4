"""Finding the next place in a stack that is worth a look, and going there."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Image, Labels

from ..features.masks import masks_of
from ..timelapse.tracks import Row, as_rows
from .stacks import StackJob
from .visiting import visit


class DoubtJob(StackJob):
    """Finds the first doubtful place after `visited`, a frame and a label, or else starts again."""

    def __init__(self, image: Image, labels: Labels, visited: tuple[int, int]) -> None:
        super().__init__(image, labels)
        self.visited = visited

    def run(self, progress: Any = None) -> None:
        tracks = self.current()
        self.places = as_rows(tracks.doubtful())
        self.number = next((i for i, row in enumerate(self.places) if (row.frame, row.label) > self.visited), 0)
        self.seen = as_rows(tracks.table[~tracks.table.lost])

    def finish(self) -> Row | None:
        if not self.places:
            return None
        row, frames = self.places[self.number], self.frames(self.labels)
        nearest = min((one.frame for one in self.seen if one.label == row.label), key=lambda at: abs(at - row.frame))
        piece = masks_of(frames[nearest]).get(row.label)
        centre = piece.centre if piece else np.divide(frames.shape[1:], 2)
        plane = self.stack[row.frame]
        at = {**plane.at, plane.row_axis: centre[0], plane.col_axis: centre[1]}
        visit(self.viewer, self.geometry.image, at, self.labels, row.label, piece.area**0.5 if piece else 0)
        return row
