"""`segment`: each plane's points, cut as the viewer cuts them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import fields

import numpy as np

from ..arrays import as_ids, check_shape
from ..arrays.tiles import Tiles
from ..features.nearby import read_once
from ..fixation.api import cut_into
from ..fixation.objects import Cutter, as_edges, as_points
from ..fixation.sources import motion_at
from ..io.reading import open_labels, open_picture, positions
from ..io.writing import Planes
from ..settings import CutSettings
from .context import Context
from .edges import Edges
from .inputs import Inputs, plane_of
from .projects import edges_of


def _edges(inputs: Inputs, stored: str) -> Edges:
    """From the options, the project, or what was `stored` with the points."""
    files, name = inputs.source.files, inputs.options.get("edges")
    if path := files.get("walls"):
        edges = Edges("walls", open_labels(path, position=inputs.position, like=inputs.picture).data, painted=True)
    elif path := files.get("edges"):
        position = inputs.position if len(positions(path)) > 1 else None
        edges = Edges("edge map", open_picture(path, position=position).data)
    elif name:
        return Edges(None if name == "learned" else name)
    elif inputs.project:
        return edges_of(inputs.project, inputs.shape)
    elif stored == "Learned" or stored.startswith("Filter: "):
        return Edges(stored.partition(": ")[2] or None)
    else:
        raise ValueError(f"These points were cut on the layer '{stored}'. Give its file with --edges or --walls.")
    check_shape(f"'{path}'", edges.data.shape, inputs.shape)
    return edges


def segment(context: Context) -> None:
    inputs, names = context.inputs, [setting.name for setting in fields(CutSettings)]
    context.check_outputs()
    points = inputs.points()
    if not len(points.coordinates):
        raise ValueError(f"There is no point in '{inputs.source.files['points']}'.")
    chosen = {name: points.settings[name] for name in names if name in points.settings} | context.given(*names)
    settings, edges = CutSettings(**chosen), _edges(inputs, str(points.settings.get("edges", "Learned")))

    labels, highest = Tiles(inputs.shape, np.int32), 0
    if "labels" in inputs.source.files:
        for index, tiles in Planes(inputs.masks.data):
            for top, left, tile in tiles:
                labels[(*index, slice(top, top + tile.shape[0]), slice(left, left + tile.shape[1]))] = tile
        highest = labels.highest
    ids = as_ids(highest + 1 + np.arange(len(points.coordinates)) if points.ids is None else points.ids, "ids")
    rows, work = defaultdict(list), {}
    for row, index in enumerate(np.rint(points.coordinates[:, :-2]).astype(int).tolist()):
        rows[tuple(index)].append(row)
    for index, own in sorted(rows.items()):  # all are checked before any is cut
        if not all(0 <= i < count for i, count in zip(index, inputs.shape, strict=False)):
            raise ValueError(f"A point is outside the image: it is on the plane {index} of {inputs.shape[:-2]}.")
        work[index] = as_points(points.coordinates[own, -2:], ids[own], inputs.plane(index))

    context.limit_threads()
    model, count = None if edges.name or edges.data is not None else context.model(), 0
    if len(inputs.lead) == 2:
        context.say(f"{inputs.frame.axes}: a plane at a time.")
    for number, (index, (pixels, owners)) in enumerate(work.items()):
        image, progress = inputs.plane(index), context.stage("Segmenting", number, len(work))
        motion = motion_at(inputs.stack(index), index[inputs.lead.index("T")]) if inputs.along == "T" else None
        source = as_edges(edges.name, image) if edges.data is None else read_once(plane_of(edges.strengths, index))
        cutter = Cutter(settings, source, model, motion)
        count += cut_into(plane_of(labels, index), highest, cutter, image, pixels, owners, progress)
    context.save(labels, inputs.record, points=points.coordinates, ids=ids, settings=settings, edges=edges)
    context.say(f"Objects outlined: {count}.")
