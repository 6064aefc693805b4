"""A document's points in a Points layer, and any Points layer as a document's points."""

from __future__ import annotations

import json
from dataclasses import asdict, fields
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from napari.layers import Image, Points

from ..document import state
from ..document.layout import Layout
from ..settings import CutSettings
from .axes import transform
from .navigation import factors, in_units_of

FEATURE = "object"  # each point's id: 0 is background, and a negative number an object that has no id yet
SETTINGS = "settings"  # a feature too, because napari saves features and not metadata
LEARNED, FILTER = "Learned", "Filter: "  # how the settings name edges that are not a layer
FAR = 2.0**16  # pixels: over a long step, rounding in a transform counts for little
SIZE = 8  # pixels of the screen, at most, so that a point hides no cell
LARGE = 1024  # pixels a side, past which a point has that size at any zoom
_COUNTS = WeakKeyDictionary[Points, int]()  # of a layer's points before an edit


def point_looks(layout: Layout) -> dict[str, Any]:
    least = SIZE if max(layout.plane_shape) > LARGE else 0  # napari shows a dot of that size on a plane with no point
    return {"size": SIZE, "border_width": 0.1, "canvas_size_limits": (least, SIZE)}


def new_points(image: Image, layout: Layout) -> Points:
    keywords = point_looks(layout) | transform(image, False)
    return Points(None, len(layout.shape), name="fixations", features={FEATURE: np.empty(0, int)}, **keywords)


def ids_of(points: Points) -> np.ndarray:
    """Each point's id. A point that has none is an object of its own."""
    if FEATURE not in points.features:
        return -1 - np.arange(len(points.data))
    given = points.features[FEATURE]
    ids = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    missing = given.isna().to_numpy()
    if (wrong := ~missing & ~(np.isfinite(ids) & (ids == np.rint(ids)))).any():
        raise ValueError(f"The feature '{FEATURE}' of '{points.name}' must hold ids, not {given[wrong].iloc[0]!r}.")
    ids[missing] = ids[~missing].min(initial=0) - 1 - np.arange(missing.sum())
    return np.asarray(ids, int)


def read_points(points: Any, viewer: Any, image: Image, layout: Layout) -> state.Points:
    """In the image's pixels. A point with too few axes is on the plane in view."""
    if not isinstance(points, Points):
        raise ValueError(f"The points must be a Points layer, not {type(points).__name__}.")
    shared, scale = min(points.ndim, image.ndim), factors(points.units, image.units)
    world = in_units_of(viewer, image, viewer.dims.point)

    def mapped(point: np.ndarray) -> Any:
        world[-shared:] = np.multiply(points.data_to_world(point)[-shared:], scale)
        return np.array(image.world_to_data(world))

    origin = mapped(np.zeros(points.ndim))  # the map is affine, so a few points give it for all
    pixels = origin + points.data @ [mapped(FAR * step) - origin for step in np.eye(points.ndim)] / FAR
    # Rounded, so that the way through the transforms cannot tip a point into the next pixel.
    return state.Points(pixels[:, layout.spatial].round(6) + 0.0, ids_of(points))


def number_new_points(event: Any) -> None:
    """For a layer that is not ours. napari would give a new point the id of the selected one."""
    layer = event.source
    if str(event.action).endswith("ing"):
        _COUNTS[layer] = len(layer.data)
    elif (count := _COUNTS.pop(layer, len(layer.data))) < len(layer.data):
        old = ids_of(layer)[:count]
        new = old.min(initial=0) - 1 - np.arange(len(layer.data) - count)
        layer.features = layer.features.assign(**{FEATURE: np.append(old, new)})


def write_features(layer: Points, document: state.Document, ids: np.ndarray) -> None:
    edges = document.edges
    name = LEARNED if edges is None else FILTER + edges if isinstance(edges, str) else edges.name
    settings = json.dumps({**asdict(document.settings), "edges": name}, default=float)
    layer.features = layer.features.assign(**{FEATURE: ids, SETTINGS: pd.Series([settings] * len(ids), dtype=object)})


def stored_settings(points: Points) -> tuple[CutSettings, str] | None:
    """Those in the features of saved points, with the name of their edges."""
    try:
        stored = dict(json.loads(points.features[SETTINGS].iloc[0]))
    except (LookupError, TypeError, ValueError):
        return None
    settings = CutSettings(**{one.name: stored[one.name] for one in fields(CutSettings) if one.name in stored})
    return settings, str(stored.get("edges", LEARNED))


def show_points(layer: Points, document: state.Document, colormap: Any) -> None:
    """A cross for background, and otherwise a disc in the label's colour. The last of any new points is selected."""
    layout, ids, count = document.layout, document.points.ids, len(layer.data)
    data = np.zeros((len(ids), len(layout.shape)))
    data[:, [layout.label_axes.index(axis) for axis in layout.spatial]] = document.points.coordinates
    faces = colormap.map(ids.clip(1).astype(np.int32)) if len(ids) else np.empty((0, 4))
    faces[ids < 0], faces[ids == 0] = (1, 1, 1, 1), (1, 0.15, 0.15, 1)
    appended = len(ids) == count + 1 and np.array_equal(ids[:-1] == 0, ids_of(layer) == 0)
    with layer.events.blocker_all(), layer.text.events.blocker_all():  # or each step would draw them all again
        if len(ids) != count:
            layer.selected_data = set()
        if appended:  # since napari takes a microsecond for each symbol that it is given
            layer.current_symbol = "disc" if ids[-1] else "x"
        if not np.array_equal(data, layer.data):
            layer.data = data
            layer.set_view_slice()  # a hidden layer would go on drawing points that are gone
        write_features(layer, document, ids)
        if len(ids):
            layer.face_color, layer.border_color = faces, np.tile((0.0, 0, 0, 1), (len(ids), 1))
        if len(ids) and not appended:
            layer.symbol = np.where(ids == 0, "x", "disc")
        if len(ids) > count:
            layer.selected_data = {len(ids) - 1}
    layer.refresh()
