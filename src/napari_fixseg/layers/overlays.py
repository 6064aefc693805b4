"""The layers that show a document: labels, their light fill, edges, lineage, ids and complete regions."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points, Shapes, Tracks
from napari.utils.colormaps import CyclicLabelColormap

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..document.layout import COARSEST, Index, Layout
from ..document.segmentation import Origin, Segmentation
from ..document.segmenting import edge_map
from ..document.state import Document
from ..features.window import corners
from . import unpromised
from .axes import transform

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


def edges_layer(image: Image, document: Document) -> Image:
    """It starts hidden, to leave the image clear."""
    looks = {"colormap": "magenta", "blending": "additive", "contrast_limits": (0, 1), "visible": False, "rgb": False}
    data = edge_levels(document)
    return Image(data, name="edges", multiscale=isinstance(data, list), **looks, **transform(image))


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


def lineage_layer(image: Image, rows: np.ndarray) -> Tracks:
    return Tracks(rows, name="lineage", blending="translucent", **transform(image, False))


def show_lineage(layer: Tracks, rows: np.ndarray, graph: dict[int, list[int]], colours: Any) -> None:
    layer.data = rows
    layer.graph = graph
    layer.track_colors = colours.map(layer.data[:, 0].astype(np.int32))
    layer.events.color_by()


def ids_layer(image: Image, layout: Layout) -> Points:
    looks = {"size": 0, "canvas_size_limits": (0, 0), "text": {"string": {"constant": ""}, "size": 9, "color": "white"}}
    layer = Points(None, len(layout.shape), name="ids", **looks, **transform(image, False))
    layer.editable = False
    return layer


def show_ids(layer: Points, labels: Segmentation | None, index: Index) -> None:
    """Of one plane."""
    masks = labels.masks(index) if labels else {}
    layer.data = [_placed(labels.layout, index, mask.centre) for mask in masks.values()] if labels else []
    layer.text.string = {"array": list(map(str, masks)), "default": ""}


def complete_layer(image: Image, layout: Layout) -> Shapes:
    layer = Shapes(None, ndim=len(layout.shape), name="complete", **transform(image, False))
    layer.editable = False
    return layer


def show_complete(layer: Shapes, labels: Segmentation) -> None:
    layer.data = []
    for index, box in labels.complete:
        (top, left), (bottom, right) = corners(box)
        frame = [
            _placed(labels.layout, index, at) for at in ((top, left), (top, right), (bottom, right), (bottom, left))
        ]
        layer.add_rectangles(
            np.array(frame), edge_color="#00e83c", face_color="transparent", edge_width=(bottom - top) / 150
        )
