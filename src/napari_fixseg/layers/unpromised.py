"""Every use of something that napari does not promise. Each has a test, to be run before napari's cap is raised."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar
from weakref import WeakMethod

import napari.layers
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.notifications import show_warning

from ..arrays.grid import Box
from ..features.plane import Plane
from ..features.window import Box as Rectangle
from ..features.window import Window, bounds

T = TypeVar("T")
MOST_FILL = 4096  # pixels a side, on a slide


def unwrapped(thing: T) -> T:
    """A viewer or layer without the proxy that napari hands to plugins, under which `is` fails."""
    return getattr(thing, "__wrapped__", thing)


def viewer_of(layer: Layer) -> ViewerModel:
    """A layer does not know its viewer, but the viewer listens to it."""
    for callback in layer.events.data.callbacks:
        listener = callback[0]() if isinstance(callback, tuple) else None
        if isinstance(listener, ViewerModel) and layer in listener.layers:
            return listener
    raise ValueError(f"'{layer.name}' is not in a viewer: add it to one first.")


def on_arrival(layer: Layer, action: Callable[[ViewerModel], object]) -> None:
    """A reader is not told its viewer, but a viewer writes the help of each layer that it is given."""

    def helped() -> None:
        try:
            viewer = viewer_of(layer)
        except ValueError:
            return
        layer.events.help.disconnect(helped)
        action(viewer)

    layer.help = ""
    layer.events.help.connect(helped)


def dabs_of(event: Any) -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]]:
    """The pixels of each part of a paint event, and their values before and after it.

    The event may come before the pixels are written. napari gives a part as coordinates, or as a box and
    a mask in it, which is None if it is full.
    """
    for where, *values in event.value:
        if isinstance(where[0], slice):
            inside = np.nonzero(np.ones(values[1].shape, bool) if values[0] is None else values[0])
            where, values = tuple(at + side.start for at, side in zip(inside, where, strict=True)), values[1:]
        old, new = np.broadcast_arrays(*values)
        yield tuple(map(np.ravel, where)), old.ravel(), new.ravel()


def route_history(labels: napari.layers.Labels, undo: Callable[[], object], redo: Callable[[], object]) -> None:
    """napari announces neither, and its keys call these two methods."""
    vars(labels).update(undo=undo, redo=redo)


def unroute_history(labels: napari.layers.Labels) -> None:
    for name in ("undo", "redo"):
        vars(labels).pop(name, None)


def redraw(labels: napari.layers.Labels, boxes: Sequence[Box]) -> None:
    """Show parts of the data that were written directly. `refresh` would colour and outline the whole plane."""
    displayed = list(labels._slice_input.displayed)
    plain = labels.visible and not (labels.multiscale or labels._slice.empty) and labels._slicing_state.loaded
    if not (plain and len(displayed) == 2 and displayed == sorted(displayed) and len(boxes) <= 64):
        labels.refresh(extent=False)
        return
    for box in boxes:
        if slices := labels._get_update_slices(box):
            raw, area = labels._slice.image.raw, tuple(slices[1])
            raw[area] = np.asarray(labels.data[box])[tuple(slices[0])]
            labels._slice.image.view[area] = labels.colormap._data_to_texture(raw[area])
            labels._accumulate_updated_slice(box)
            labels._partial_labels_refresh()


@contextmanager
def rearranging(viewer: ViewerModel) -> Iterator[None]:
    """Add and remove layers, and leave the selection where it was.

    napari would change its controls and menus for each new layer, and it collects all garbage at each removal.
    """
    active, frozen = viewer.layers.selection.active, gc.get_freeze_count()
    if not frozen:
        gc.freeze()
    try:
        yield
    finally:
        if not frozen:
            gc.unfreeze()
        if active in viewer.layers:
            viewer.layers.selection.active = active


def reslice(viewer: ViewerModel) -> None:
    """After a change of units, napari slices by the old ones until a slider moves."""
    for layer in viewer.layers:
        layer._slice_dims(viewer.dims, force=True)


def insert_quietly(viewer: ViewerModel, place: int, layer: Layer) -> None:
    active = viewer.layers.selection.active
    with viewer.layers.selection.events.blocker_all() if active is not None else nullcontext():
        viewer.layers.insert(place, layer)
        viewer.layers.selection.active = layer if active is None else active


@contextmanager
def without_tool(layer: Layer) -> Iterator[None]:
    """A viewer's mouse callbacks come before its active layer's, so one of them can take a click for itself."""
    callbacks = layer.mouse_drag_callbacks[:]
    layer.mouse_drag_callbacks.clear()
    try:
        yield
    finally:
        layer.mouse_drag_callbacks[:] = layer.mouse_drag_callbacks or callbacks


def route_new_labels(viewer: ViewerModel, buttons: Iterable[Any], make: Callable[[], bool]) -> None:
    """napari sizes new labels by the selected layer, which means nothing for points. `make` is asked first."""
    original = WeakMethod(viewer._new_labels)

    def new_labels(*_: Any) -> None:
        if not make() and (method := original()):
            method()

    vars(viewer)["_new_labels"] = new_labels  # for the File menu
    for button in buttons:
        if button.property("mode") == "new_labels":
            button.clicked.disconnect()
            button.clicked.connect(new_labels)


def is_closed_by_script(viewer: Any) -> bool:
    """`viewer.close()` closes the canvas before the window."""
    return bool(viewer.window._qt_viewer.isHidden())


def release_attributes(widgets: Iterable[Any]) -> None:
    """vispy leaves the vertex attributes of a removed layer switched on, though their buffers are deleted.

    Mesa's software renderer, as on a remote desktop, reads them when a Points layer is next added, and ends the
    process. Each draw switches on what it needs, so all can go.
    """
    from vispy.app.base import BaseCanvasBackend
    from vispy.gloo import gl

    for canvas in widgets:
        if isinstance(canvas, BaseCanvasBackend) and canvas.isValid():
            canvas.makeCurrent()
            for attribute in range(gl.glGetParameter(gl.GL_MAX_VERTEX_ATTRIBS)):
                gl.glDisableVertexAttribArray(attribute)


class Pyramid(list[Any]):
    """Levels that napari's writer saves in full. Of its own multiscale data it saves the coarsest."""

    @classmethod
    def of(cls, finest: Any) -> Pyramid:
        coarser = getattr(finest, "coarser", None)
        return cls([finest, *([] if coarser is None else cls.of(coarser))])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[0].dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[0], dtype)


class Labels(napari.layers.Labels):
    """Labels on a slide, painted a plane at a time. napari takes a layer's type from the name of its class.

    napari reads all of a single-scale plane to draw it, and cannot edit multiscale labels. So these are multiscale,
    and the methods through which its tools edit a layer are replaced. The document holds their history.
    """

    def __init__(self, data: Pyramid, **options: Any) -> None:
        self._stroke: list[tuple[Any, ...]] = []
        self._blocks = 0
        super().__init__(data, multiscale=True, **options)

    @property
    def selected_label(self) -> int:
        return super().selected_label

    @selected_label.setter
    def selected_label(self, label: Any) -> None:
        label = label[1] or 0 if isinstance(label, tuple) else label  # the picker gives a level and a value
        napari.layers.Labels.selected_label.fset(self, label)

    def as_layer_data_tuple(self) -> tuple[Any, ...]:
        data, *rest = super().as_layer_data_tuple()
        return Pyramid(data), *rest

    @contextmanager
    def block_history(self) -> Iterator[None]:
        self._end_stroke()
        self._blocks += 1
        try:
            yield
        finally:
            self._blocks -= 1
            self._end_stroke()

    def data_setitem(self, indices: Any, value: Any, refresh: bool = True) -> None:
        self._stroke.append((tuple(np.broadcast_arrays(*indices)), self.data[0][indices], value))
        self.data[0][indices] = value
        if refresh:  # the dabs of a stroke come without it
            self._end_stroke()

    def _partial_labels_refresh(self) -> None:
        self.refresh(extent=False)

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

    def _plane_at(self, coord: Any) -> tuple[Plane, np.ndarray]:
        data, at = self.data[0], np.rint(coord).astype(int)
        others = {axis: int(index) for axis, index in enumerate(at) if axis not in data.plane_axes}
        return Plane(data, data.plane_axes[0], data.plane_axes[1], None, others), at[list(data.plane_axes)]

    def _put(self, plane: Plane, box: Rectangle, mask: np.ndarray, label: int, refresh: bool) -> None:
        if self.preserve_labels:  # then the brush covers only background, and the eraser takes only the chosen label
            mask = mask & (plane.read(*box)[0] == (0 if label else self.selected_label))
        rows, cols = np.nonzero(mask)
        self.data_setitem(plane.index(rows + box[0].start, cols + box[1].start), label, refresh)

    def _end_stroke(self) -> None:
        if self._stroke and not self._blocks:
            stroke, self._stroke = self._stroke, []
            self.events.paint(value=stroke)
            self.refresh(extent=False)
