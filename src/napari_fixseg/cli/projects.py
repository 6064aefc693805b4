"""Projects as inputs and outputs. They keep the viewer's axes of length one, which the readers of files leave out."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.lazy import lazily
from ..io.picture import Picture
from ..io.points import FilePoints
from ..io.project.link import Link, sample_of, shaped
from .edges import Edges
from .record import Record

if TYPE_CHECKING:
    from ..io.project import Project
    from .inputs import Inputs


def load(path: Path) -> Project:
    from ..io.project import Project  # here, since it needs zarr and pandas

    return Project.load(path)


def _long(project: Project) -> list[int]:
    """The axes of a project's labels that a file has too."""
    axes = project.image.axes.replace("C", "").replace("S", "")
    return [
        i for i, (n, letter) in enumerate(zip(project.image.label_shape, axes, strict=True)) if n > 1 or letter in "YX"
    ]


def along(project: Project) -> str:
    return "" if project.frame_axis is None else project.image.axes[project.frame_axis]


def record_of(project: Project) -> Record:
    tables, kept = project.labels.tables if project.labels else {}, _long(project)[:-2]
    return Record(along(project), {tuple(first[i] for i in kept): table for first, table in tables.items()})


def points_of(project: Project) -> FilePoints:
    return FilePoints(project.points[:, _long(project)], project.ids, asdict(project.settings))


def fitted(data: Any, shape: tuple[int, ...]) -> Any:
    return data if tuple(data.shape) == shape else shaped((lazily(data),), shape)[0]


def image_of(project: Project) -> Picture:
    """As a reader would describe it, without its pixels. An axis with no role gets a free one."""
    image = project.image
    every = zip(image.data.shape, image.axes, image.scale, image.units, strict=True)
    shape, axes, scale, units = zip(*(one for one in every if one[0] > 1 or one[1] in "YX"), strict=True)
    free = [letter for letter in "TZ" if letter not in axes]
    if axes.count("Q") > len(free):
        raise ValueError(f"The project's image has more axes than time, depth and channels: {shape}.")
    letters = "".join(free.pop(0) if letter == "Q" else letter for letter in axes)
    return replace(image, levels=(np.broadcast_to(0, shape),), axes=letters, scale=scale, units=units)


def as_viewed(own: Picture, project: Project) -> Picture:
    """A file with the viewer's axes and calibration. The file's counts where the viewer had none."""
    viewed = image_of(project)
    if viewed.data.shape != own.data.shape:
        if viewed.label_shape != own.label_shape:
            shapes = f"shape {viewed.data.shape}, but '{own.name}' has {own.data.shape}"
            raise ValueError(f"The project was made on an image of {shapes}.")
        return own
    steps = [
        (own.scale[i], own.units[i]) if not unit and own.axes[i] == letter else (viewed.scale[i], unit)
        for i, (letter, unit) in enumerate(zip(viewed.axes, viewed.units, strict=True))
    ]
    scale, units = zip(*steps, strict=True)
    return replace(own, axes=viewed.axes, scale=scale, units=units, maybe_frames=False)


def made_on_another(project: Project, image: Path, position: str | None) -> bool:
    """Whether it was made on other pixels, such as another channel's or a similar movie's."""
    try:
        if project.link:
            replace(project.link, paths=(image,), position=position).find(project.image)
    except ValueError:
        return True
    return False


def edges_of(project: Project, shape: tuple[int, ...]) -> Edges:
    from ..io.project import EDGE_MAP, WALLS

    found = next((one for one in project.overlays if one.role in (WALLS, EDGE_MAP)), None)
    return Edges(found.name, fitted(found.data, shape), found.role == WALLS) if found else Edges(project.edge_filter)


def project_of(inputs: Inputs, labels: Any, record: Record, edges: Edges | None = None, **work: Any) -> Project:
    """With the points, settings and other layers of the project that the labels came from, if any."""
    from ..io.project import EDGE_MAP, WALLS, Overlay, Project

    picture, earlier, overlays = inputs.picture, inputs.project, []
    if earlier:
        points = points_of(earlier)
        kept = {"settings": earlier.settings, "edge_filter": earlier.edge_filter, "model": earlier.model}
        work = {"points": points.coordinates, "ids": points.objects, **kept, **work}
        for one in earlier.overlays:
            if one is not earlier.labels:
                role = "" if edges and one.role in (WALLS, EDGE_MAP) else one.role
                overlays.append(replace(one, data=fitted(one.data, inputs.shape), role=role))
    if edges:
        work["edge_filter"] = edges.name if edges.data is None else None
        if edges.data is not None:
            overlays.append(Overlay(str(edges.name), edges.data, WALLS if edges.painted else EDGE_MAP))
    overlays.append(Overlay(inputs.frame.name, labels, "labels", record.tables))
    if model := inputs.source.files.get("model"):
        work["model"] = model.read_bytes()
    assert inputs.source.image is not None
    link = Link((inputs.source.image,), inputs.position, inputs.axes, sample_of(picture.data, picture.axes))
    frame_axis = picture.axes.index(record.along or inputs.along) if inputs.lead else None
    return Project(picture, link, frame_axis, overlays=tuple(overlays), **work)
