"""Layers for planes that are too large to draw whole.

napari reads all of a single-scale plane to draw it, and cannot edit multiscale labels. So these labels are multiscale,
and the public methods through which napari's tools edit a layer are replaced. That takes a subclass: the tools call
those methods on the layer, napari has no hook between the two, and a second layer to paint in would split the labels
and their undo history.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import napari.layers
import numpy as np
from napari.utils.notifications import show_warning

from ..arrays.tiles import Tiles
from ..features.plane import Plane
from ..features.window import Box, Window, bounds

COARSEST = 1024  # pixels a side
MOST_STEPS = 100  # as in napari
MOST_FILL = 4096  # pixels a side
REDRAW_EVERY = 0.02  # seconds, during a stroke

Edit = tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]  # coordinates, old values, new values


class Pyramid(list[Any]):
    """Levels of zeros, the finest first. What is written to that one shows in all."""

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: Any, plane_axes: tuple[int, int]) -> Pyramid:
        if max(shape[axis] for axis in plane_axes) <= COARSEST:
            # napari reads the coarsest level of a 2D layer only once, so that must be memory that it can share.
            return cls([np.zeros(shape, dtype) if len(shape) == 2 else Tiles(shape, dtype, plane_axes)])
        coarser = cls.of(tuple(-(-n // 2) if i in plane_axes else n for i, n in enumerate(shape)), dtype, plane_axes)
        return cls([Tiles(shape, dtype, plane_axes, coarser[0]), *coarser])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[0].dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[0], dtype)


class Labels(napari.layers.Labels):
    """Labels on a `Pyramid`, painted a plane at a time. napari takes a layer's type from the name of its class."""

    def __init__(self, data: Pyramid, **options: Any) -> None:
        self._done: deque[list[Edit]] = deque(maxlen=MOST_STEPS)
        self._undone: list[list[Edit]] = []
        self._step: list[Edit] = []
        self._blocks, self._drawn, self._behind = 0, 0.0, False
        super().__init__(data, multiscale=True, **options)

    @classmethod
    def editable_on(cls, data: Pyramid, **options: Any) -> Labels:
        layer = cls(data, **options)
        layer.editable = True
        return layer

    @property
    def selected_label(self) -> int:
        return super().selected_label

    @selected_label.setter
    def selected_label(self, label: Any) -> None:
        label = label[1] or 0 if isinstance(label, tuple) else label  # the picker gives a level and a value
        napari.layers.Labels.selected_label.fset(self, label)

    def as_layer_data_tuple(self) -> tuple[Any, ...]:
        """With data that napari's writer saves in full. Of its own multiscale data it saves the coarsest level."""
        data, *rest = super().as_layer_data_tuple()
        return Pyramid(data), *rest

    @contextmanager
    def block_history(self) -> Iterator[None]:
        self._end_step()
        self._blocks += 1
        try:
            yield
        finally:
            self._blocks -= 1
            self._end_step()
            if self._behind:
                self._redraw()

    def data_setitem(self, indices: Any, value: Any, refresh: bool = True) -> None:
        data = self._finest
        old = data[indices]
        new = np.broadcast_to(np.asarray(value, data.dtype), old.shape)
        if (changed := old != new).any():
            indices = tuple(np.broadcast_to(axis, old.shape)[changed] for axis in indices)
            data[indices] = new = new[changed]
            self._step.append((indices, old[changed], new if np.ndim(value) else new[0]))
            self._undone.clear()
            self._behind = True
        if refresh:  # the dabs of a stroke come without it, and make one step with what ends the stroke
            self._end_step()
        if refresh and self._behind and not self._blocks:
            self._redraw()

    def undo(self) -> None:
        self._end_step()
        if self._done:
            self._undone.append(step := self._done.pop())
            for indices, old, _ in reversed(step):
                self._finest[indices] = old
            self._redraw()

    def redo(self) -> None:
        if self._undone:
            self._done.append(step := self._undone.pop())
            for indices, _, new in step:
                self._finest[indices] = new
            self._redraw()

    def paint(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        plane, centre = self._plane_at(coord)
        radius = self.brush_size // 2 + 0.5
        if box := Window.centred(centre, 2 * radius + 2).clipped(plane.shape):
            scale = np.abs(self.scale)[[plane.row_axis, plane.col_axis]]
            rows, cols = ((at - mid) * k for at, mid, k in zip(np.ogrid[box], centre, scale / scale.min(), strict=True))
            self._put(plane, box, rows**2 + cols**2 <= radius**2, new_label, refresh)

    def paint_polygon(self, points: Any, new_label: int) -> None:
        import cv2

        plane = self._plane_at(points[0])[0]
        corners = np.asarray(points, int)[:, [plane.row_axis, plane.col_axis]]
        if box := Window.around(corners, margin=1).clipped(plane.shape):
            mask = np.zeros([side.stop - side.start for side in box], np.uint8)
            cv2.fillPoly(mask, [(corners - (box[0].start, box[1].start))[:, ::-1].astype(np.int32)], (1,))
            self._put(plane, box, mask.view(bool), new_label, True)

    def fill(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        from skimage.segmentation import flood

        plane, at = self._plane_at(coord)
        if not ((at >= 0) & (at < plane.shape)).all():
            return
        box = Window.centred(at, MOST_FILL).clipped(plane.shape)
        assert box is not None
        labels, seed = plane.read(*box)[0], (at[0] - box[0].start, at[1] - box[1].start)
        if labels[seed] == new_label:
            return
        mask = flood(labels, seed, connectivity=1) if self.contiguous else labels == labels[seed]
        for inner, outer, length in zip(bounds(mask) or (), box, plane.shape, strict=True):
            if inner.start == 0 < outer.start or outer.start + inner.stop == outer.stop < length:
                show_warning(f"Nothing was filled: on a slide, Fill reaches {MOST_FILL // 2} pixels from the click.")
                return
        self._put(plane, box, mask, new_label, refresh)

    @property
    def _finest(self) -> Tiles:
        return self.data[0]

    def _plane_at(self, coord: Any) -> tuple[Plane, np.ndarray]:
        data, at = self._finest, np.rint(coord).astype(int)
        others = {axis: int(index) for axis, index in enumerate(at) if axis not in data.plane_axes}
        return Plane(data, *data.plane_axes, None, others), at[list(data.plane_axes)]

    def _put(self, plane: Plane, box: Box, mask: np.ndarray, label: int, refresh: bool) -> None:
        if self.preserve_labels:  # then the brush covers only background, and the eraser takes only the chosen label
            mask = mask & (plane.read(*box)[0] == (0 if label else self.selected_label))
        rows, cols = np.nonzero(mask)
        self.data_setitem(plane.index(rows + box[0].start, cols + box[1].start), label, refresh)
        if self._behind and time.perf_counter() - self._drawn > REDRAW_EVERY:
            self._redraw()

    def _end_step(self) -> None:
        if self._step and not self._blocks:
            self._done.append(self._step)
            self._step = []
            self.events.paint(value=self._done[-1])

    def _redraw(self) -> None:
        self.refresh(extent=False)
        self._drawn, self._behind = time.perf_counter(), False
