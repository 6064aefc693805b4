"""How labels look, and the layers that only show a document: fill, edges, lineage, ids, regions and channels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes, Tracks
from napari.utils.colormaps import CyclicLabelColormap

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..document.layout import COARSEST, Index, Layout
from ..document.segmentation import Origin, Segmentation
from ..document.segmenting import edge_map
from ..document.state import Document
from ..features.window import corners
from . import unpromised
from .axes import full_data, transform
from .images import composite

if TYPE_CHECKING:
    from .view import View

# Bright, and none of them grey or like a stain: not pink, purple, dark blue or brown.
COLOURS = (
    "#ffe600",
    "#00e5ff",
    "#00e83c",
    "#ff8a00",
    "#b4ff00",
    "#00ffb4",
    "#ffc400",
    "#3cb9ff",
    "#6eff6e",
    "#ff4400",
    "#dcff64",
)
CONTOUR, FILL = 1, 0.15
LOOKS = ("visible", "opacity", "blending", "contour", "selected_label")  # that a project keeps


def colormap() -> CyclicLabelColormap:
    return CyclicLabelColormap(colors=["transparent", *COLOURS], controls=np.linspace(0, 1, len(COLOURS) + 2))


def layer_data(data: Any) -> Any:
    return data if getattr(data, "coarser", None) is None else unpromised.Pyramid.of(data)


def labels_layer(image: Image, name: str, data: Any, *, editable: bool = True, **looks: Any) -> Labels:
    data, keywords = layer_data(data), transform(image)
    names = image.axis_labels[-len(keywords["scale"]) :]
    kind = unpromised.Labels if isinstance(data, list) else Labels
    layer = kind(data, name=name, axis_labels=names, colormap=colormap(), **keywords)
    for look, value in {"opacity": 1.0, "contour": CONTOUR, **looks, "editable": editable}.items():
        setattr(layer, look, value)
    return layer


def edge_levels(document: Document) -> Any:
    """Drawn only when looked at. On a slide, each level takes every second pixel of the one before."""
    layout, finest = document.layout, edge_map(document)

    def level(step: int) -> LazyArray:
        steps = [step if axis in layout.plane_axes else 1 for axis in range(finest.ndim)]

        def read(box: Box) -> np.ndarray:
            return finest[tuple(slice(s.start * n, s.stop * n, s.step * n) for s, n in zip(box, steps, strict=True))]

        return LazyArray([-(-length // n) for length, n in zip(finest.shape, steps, strict=True)], np.float32, read)

    count = int(np.ceil(np.log2(max(layout.plane_shape) / COARSEST))) + 1
    return [level(2**power) for power in range(count)] if layout.needs_pyramid else finest


def _placed(layout: Layout, index: Index, place: Any) -> list[float]:
    """A point along the labels' axes."""
    at = dict(zip((*layout.leading, layout.row_axis, layout.col_axis), (*index, *place), strict=True))
    return [at.get(axis, 0) for axis in layout.label_axes]


def lineage(labels: Segmentation) -> tuple[np.ndarray, dict[int, list[int]]] | None:
    """The rows and the graph of a Tracks layer. napari takes its first axis for time, and gives it at most four."""
    layout = labels.layout
    if layout.along_z or layout.frame_axis != layout.label_axes[0] or len(layout.shape) > 4:
        return None
    carried = {
        label for own in labels.records.values() for label, one in own.items() if one.origin is Origin.PROPAGATION
    }
    carried |= set(labels.parents.values())
    rows = [
        [label, *_placed(layout, index, one.centre)]
        for index, own in sorted(labels.records.items())
        for label, one in own.items()
        if one.checksum and label in carried
    ]
    present = {row[0] for row in rows}
    graph = {daughter: [mother] for daughter, mother in labels.parents.items() if {daughter, mother} <= present}
    return (np.array(rows, float), graph) if rows else None


class Extras(dict[str, Any]):
    """A view's layers other than its image and labels, by role. Each can be made again from the document."""

    def __init__(self, view: View) -> None:
        self.view, self.document = view, view.document

    def need(self, role: str, make: Callable[[], Layer], under: Layer | None = None) -> Any:
        if role not in self:
            self[role] = make()
        self.view.add(self[role], under)
        return self[role]

    def drop(self, *roles: str) -> None:
        self.view.session.remove([self.pop(role) for role in roles if role in self])

    def _marks(self, kind: type[Points | Shapes], name: str, **looks: Any) -> Any:
        layer = kind(
            None, ndim=len(self.document.layout.shape), name=name, **looks, **transform(self.view.image, False)
        )
        layer.editable = False
        return layer

    def edges(self) -> Image:
        """It starts hidden, to leave the image clear."""
        looks = {"colormap": "magenta", "blending": "additive", "contrast_limits": (0, 1), "visible": False}
        looks |= {"rgb": False, "multiscale": self.document.layout.needs_pyramid}
        return self.need(
            "edges", lambda: Image(edge_levels(self.document), name="edges", **looks, **transform(self.view.image))
        )

    def show_fill(self, changed: list[Box]) -> None:
        """napari draws either a contour or a fill, so the light fill is a second layer on the same pixels."""
        view, history, layer = self.view, self.document.history, self.view.main_layer
        if "fill" in self and (layer not in view.made or full_data(self["fill"]) is not full_data(layer)):
            self.drop("fill")
        if layer is not None and layer in view.made:
            looks: dict[str, Any] = {
                "editable": False,
                "opacity": FILL,
                "contour": 0,
                "visible": layer.visible,
                "colormap": layer.colormap,
            }
            fill = self.need("fill", lambda: labels_layer(view.image, "fill", full_data(layer), **looks), layer)
            unpromised.route_history(fill, history.undo, history.redo)
            if changed:
                unpromised.redraw(fill, changed)

    def show_lineage(self) -> None:
        """Of the labels that the points belong to, or else of the first that have one."""
        for labels in sorted(self.document.segmentations, key=lambda one: one is not self.document.labels):
            if drawn := lineage(labels):
                break
        else:
            self.drop("lineage")
            return
        (rows, graph), place = drawn, transform(self.view.image, False)
        layer = self.need("lineage", lambda: Tracks(rows, name="lineage", blending="translucent", **place))
        layer.data = rows
        layer.graph = graph
        layer.track_colors = self.view.colours_of(labels).map(layer.data[:, 0].astype(np.int32))
        layer.events.color_by()

    def show_complete(self) -> None:
        if not (labels := self.document.labels) or not labels.complete:
            self.drop("complete")
            return
        layer = self.need("complete", lambda: self._marks(Shapes, "complete"))
        layer.data = []
        for index, box in labels.complete:
            (top, left), (bottom, right) = corners(box)
            frame = [
                _placed(labels.layout, index, at) for at in ((top, left), (top, right), (bottom, right), (bottom, left))
            ]
            width = (bottom - top) / 150
            layer.add_rectangles(np.array(frame), edge_color="#00e83c", face_color="transparent", edge_width=width)

    def show_ids(self) -> None:
        """Of the plane in view."""
        labels = self.document.labels or next(reversed(self.document.segmentations), None)
        if not (labels and self.view.session.ids_shown):
            self.drop("ids")
            return
        looks = {
            "size": 0,
            "canvas_size_limits": (0, 0),
            "text": {"string": {"constant": ""}, "size": 9, "color": "white"},
        }
        index = self.view.shown
        layer, masks = self.need("ids", lambda: self._marks(Points, "ids", **looks)), labels.masks(index)
        layer.data = [_placed(labels.layout, index, mask.centre) for mask in masks.values()]
        layer.text.string = {"array": list(map(str, masks)), "default": ""}

    def show_channels(self) -> None:
        view = self.view
        self.drop("channels")
        if view.session.in_colour and view.image in view.viewer.layers and "C" in self.document.layout.picture.axes:
            levels = composite(view.image, self.document.channels)
            looks = {"name": "channels", "rgb": True, "multiscale": len(levels) > 1, **transform(view.image)}
            self["channels"] = Image(levels if len(levels) > 1 else levels[0], **looks)
            unpromised.insert_quietly(view.viewer, view.viewer.layers.index(view.image) + 1, self["channels"])

    def show_preview(self, data: Any) -> None:
        """A run's finished frames, in a layer that cannot be painted in, since the run would wipe that out."""
        self.need("preview", lambda: labels_layer(self.view.image, "preview", data, editable=False)).refresh(
            extent=False
        )
