"""`segment` and `edge_map`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import as_ids, check_shape
from ..arrays.tiles import Tiles, regions
from ..features.edges import response
from ..features.nearby import read_once
from ..features.plane import Plane, as_array, as_plane
from ..features.window import Window, as_patch, within
from ..progress import Progress
from ..settings import CutSettings
from .objects import Cutter, as_edges, as_points, prompts_for
from .sources import Motion

TILE, HALO = 1024, 8


def segment(
    image: Any,
    points: Any,
    ids: Any = None,
    *,
    edges: Any = None,
    flow: Any = None,
    model: Any = None,
    channel_axis: int | None = None,
    labels: Any = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Any:
    """Outline the object at each point.

    Parameters
    ----------
    image : (rows, columns) array, with or without a channel axis
        NumPy, dask or zarr, of any real dtype. Only the objects' surroundings are read.
    points : (N, 2) array
        Row, then column.
    ids : (N,) integers, optional
        Each point's label. Equal ids are one object, and 0 marks background. By default point i makes label i + 1.
    edges : {None, "step", "bright line", "dark line"} or (rows, columns) array
        The network's edges, a classical filter's, or a map of your own in which larger means stronger.
    flow : (rows, columns, 2) or (2, rows, columns) array, optional
        Optical flow in pixels, for the motion cue.
    model : Model or path, optional
        A taught model, in place of the shipped one.
    channel_axis : int, optional
    labels : (rows, columns) integers, optional
        Finished objects. They are in the result, and new ones keep out of them. Default ids start above theirs.
    progress : callable, optional
        Called with the number of objects done and their total. An exception from it ends the call.
    **settings
        The fields of `CutSettings`: `colour`, `texture`, `motion`, `passes`, `smoothness`, `edge_gain`, `gap_cost`.

    Returns
    -------
    (rows, columns) int32 array
        A zarr array if the image is lazy.

    Examples
    --------
    >>> disc = np.hypot(*(np.indices((64, 64)) - 32)) < 12
    >>> labels = segment(disc, [[30, 35]])
    >>> int(labels[32, 32]), int(labels[5, 5])
    (1, 0)
    """
    plane = as_plane(image, channel_axis)
    pixels, owners = as_points(points, ids, plane)
    result, highest = _zeros(plane, np.int32), 0
    if labels is not None:
        labels = as_array(labels, "labels")
        check_shape("labels", labels.shape, plane.shape)
        for box in regions(plane.shape, (TILE, TILE)):
            result[box] = block = as_ids(labels[box], "labels")
            highest = max(highest, int(block.max()))
        owners = as_ids(owners + highest, "ids") if ids is None else owners
    cutter = Cutter(CutSettings(**settings), _as_edges(edges, plane), model, _as_motion(flow, plane))
    cut_into(Plane(result), highest, cutter, plane, pixels, owners, progress)
    return _given_back(result)


def cut_into(
    labels: Plane,
    highest: int,
    cutter: Cutter,
    image: Plane,
    pixels: np.ndarray,
    ids: np.ndarray,
    progress: Progress | None,
) -> int:
    """Add the points' objects to `labels`, whose finished ones go up to `highest`. Gives how many have pixels."""
    for (row, col), label in zip(pixels.astype(int).tolist(), ids, strict=True) if highest else ():
        if label and (under := int(labels.data[labels.index(row, col)])) not in (0, label):
            raise ValueError(f"The point at row {row}, column {col} lies on the finished object {under}.")
    growing = ids[(ids > 0) & (ids <= highest)].tolist()
    cuts = cutter(prompts_for(read_once(image), pixels, ids, labels if highest else None, growing), progress, bare=True)
    for label, (piece, _, _) in cuts.items():
        there = labels.read(*piece.box)[0]
        labels.data[labels.index(*piece.box)] = np.where(piece.mask & (there == 0), label, there)
    return sum(bool(one.piece.area) for one in cuts.values())


def edge_map(
    image: Any,
    points: Any = None,
    ids: Any = None,
    *,
    edges: Any = None,
    flow: Any = None,
    model: Any = None,
    channel_axis: int | None = None,
    **settings: Any,
) -> Any:
    """The edge map that `segment` cuts on, as float32 from 0 to 1. The parameters are those of `segment`.

    With points it is the maximum over the objects' windows, and zero elsewhere. Without points it is a classical
    filter's answer on the whole image: "step", unless `edges` names another.
    """
    plane = as_plane(image, channel_axis)
    source, result = _as_edges(edges, plane), _zeros(plane, np.float32)
    if points is None:
        if isinstance(source, Plane):
            raise ValueError("Without points, edges must name a filter: a supplied map is already the edge map.")
        _filter_all(plane, source or "step", result)
        return _given_back(result)
    cutter = Cutter(CutSettings(**settings), source, model, _as_motion(flow, plane))
    for one in cutter(prompts_for(read_once(plane), *as_points(points, ids, plane))).values():
        box = one.window.clipped(plane.shape)
        assert box is not None
        result[box] = np.maximum(result[box], one.edges_on(box))
    return _given_back(result)


def _zeros(image: Plane, dtype: Any) -> Any:
    return np.zeros(image.shape, dtype) if isinstance(image.data, np.ndarray) else Tiles(image.shape, dtype)


def _given_back(result: Any) -> Any:
    return result.as_zarr() if isinstance(result, Tiles) else result


def _as_edges(edges: Any, image: Plane) -> str | Plane | None:
    source = as_edges(edges, image)
    return read_once(source) if isinstance(source, Plane) else source


def _as_motion(flow: Any, image: Plane) -> Motion | None:
    if flow is None:
        return None
    flow = as_array(flow, "flow")
    if tuple(flow.shape) not in ((*image.shape, 2), (2, *image.shape)):
        raise ValueError(f"flow has shape {tuple(flow.shape)}, but this image needs {(*image.shape, 2)}.")
    plane = as_plane(flow, -1 if tuple(flow.shape[:2]) == image.shape else 0)
    return Motion(lambda grid: grid.window.sample(plane, grid.size).pixels.clip(-1e6, 1e6).astype(np.float32))


def _filter_all(plane: Plane, kind: str, result: Any) -> None:
    step = max(plane.shape) // TILE + 1
    pixels, valid = as_patch(plane.read(slice(None, None, step), slice(None, None, step)))
    if not valid.any():
        return
    low, high = np.percentile(pixels[:, valid], (0.01, 99.99), axis=1)[..., None, None]
    high = np.where(high > low, high, pixels.max((1, 2), keepdims=True))
    strongest = 0.0
    for rows, cols in regions(plane.shape, (TILE, TILE)):
        box = rows, cols
        wide = Window(rows.start - HALO, cols.start - HALO, TILE + 2 * HALO).clipped(plane.shape)
        assert wide is not None
        pixels, valid = as_patch(plane.read(*wide))
        scaled = ((pixels.clip(low, high) - low) / ((high - low).max() or 1)).astype(np.float32)
        result[box] = answer = (response(scaled, kind) * valid)[within(box, wide)]
        strongest = max(strongest, float(answer.max()))
    for tile in regions(plane.shape, (TILE, TILE)):
        result[tile] = result[tile] / np.float32(strongest or 1)
