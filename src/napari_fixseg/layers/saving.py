"""Saving a project: gather on the main thread, and write on any."""

from __future__ import annotations

import tempfile
import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from ..arrays.tiles import Tiles
from ..io.project import EDGE_MAP, SUFFIX, WALLS, Overlay, Project
from ..io.project.link import Link, sample_of
from ..progress import Progress
from ..settings import CutSettings
from .axes import Geometry, full_data
from .companions import companion, is_foreign, role_of
from .contrast import Contrast
from .ledger import Ledger
from .ledger_arrays import copied, pack
from .opening import PathLike
from .pictures import Origin, link_for, path_of, picture_of
from .points import Pen, ids_of, pixels_of, stored_edges, stored_settings
from .sliders import pixel_in_view
from .state import remembered, unwrapped, viewer_of
from .teaching import Models
from .unsaved import saving

KEYWORDS = ("translate", "rotate", "shear", "affine", "axis_labels", "gamma")  # of the Image layer
LOOKS = ("visible", "opacity", "blending", "contour", "selected_label", "contrast_limits")  # of those on it


class SaveJob:
    """`notes` then says what the user should know, such as which layers are not in the project."""

    stale = False  # the work is saved even if its layers are deleted meanwhile
    finished = False

    def __init__(self, image: Image, path: PathLike, *, model: Any = None, embed: bool | None = None) -> None:
        self.geometry, self.viewer = geometry, viewer = Geometry(image), viewer_of(image)
        path = Path(path).absolute()
        self.path = path if path.suffix.lower() == SUFFIX else path.with_name(path.name + SUFFIX)
        self.picture, self.embed = picture_of(image), embed
        if embed is False and path_of(image) is None:
            raise ValueError(f"'{image.name}' came from no file, so the project has to hold its pixels.")
        self.model = remembered(viewer, Models).current if model is None else model
        self.notes: list[str] = []

        own = [one for one in viewer.layers if role_of(one) != "in progress" and not is_foreign(viewer, one, image)]
        layers: list[Any] = [one for one in own if isinstance(one, Labels) and self._fits(one)]
        points = self._points([one for one in own if isinstance(one, Points) and len(one.data)], layers)
        edges = points and stored_edges(points)
        if isinstance(edges, Layer) and edges not in layers and self._fits(edges):
            layers.insert(0, edges)
        numbered_for = points and remembered(points, Pen).numbered_for
        main = next((one for one in layers if one.unique_id == numbered_for), companion(viewer, image, "labels"))
        self.overlays = [(_overlay(one, main, edges), copied(remembered(one, Ledger), geometry)) for one in layers]

        self._written = saving(one for one in (*layers, points, remembered(viewer, Models).current) if one)
        stored = stored_settings(points) if points else {}
        self.parts: dict[str, Any] = {
            "frame_axis": geometry.axes.frame_axis,
            "settings": CutSettings(
                **{one.name: stored[one.name] for one in fields(CutSettings) if one.name in stored}
            ),
            "edge_filter": edges if isinstance(edges, str) else None,
            "view": _view(image, viewer),
            "arrays": _lineage(companion(viewer, image, "lineage"), geometry),
        }
        if points:
            kept = [axis for axis in range(image.ndim) if axis != geometry.axes.channel_axis]
            self.parts |= {"points": pixels_of(points, geometry, viewer)[:, kept], "ids": ids_of(points)}

    def _fits(self, layer: Any) -> bool:
        try:
            self.geometry.check(layer)
        except ValueError as error:
            if role_of(layer) and self.path.exists():  # the earlier file may be all that holds it
                raise ValueError(f"{error} Put that right, delete the layer, or save under a new name.") from error
            self.notes.append(f"Not in the project: {error}")
            return False
        return True

    def _points(self, candidates: list[Points], labels: list[Labels]) -> Points | None:
        """The image's own, or else the topmost of those that were cut."""
        fixations = companion(self.viewer, self.geometry.image, "fixations")
        cut = [one for one in candidates if remembered(one, Pen).numbered_for in {own.unique_id for own in labels}]
        points = fixations if fixations in candidates else (cut or [fixations])[-1]
        self.notes += [f"Not in the project: the points '{one.name}'." for one in candidates if one is not points]
        return points

    def run(self, progress: Progress | None = None) -> None:
        link = self._link(progress)
        if link and not link.paths[0].exists():
            self.notes.append(f"The image is no longer at {link.paths[0]}. Keep it beside the project.")
        overlays = []
        for overlay, ledger in self.overlays:
            tables, arrays = pack(ledger, self.geometry, overlay.data)
            overlays.append(
                replace(overlay, tables=tables, objects=arrays, looks={**overlay.looks, **_highest(overlay)})
            )
        self.project = Project(self.picture, link, overlays=tuple(overlays), model=_bytes_of(self.model), **self.parts)
        self.project.save(self.path, progress=progress)

    def _link(self, progress: Progress | None) -> Link | None:
        image = self.geometry.image
        link = None if self.embed else link_for(image, self.picture, progress)
        if self.embed is False and link is None and (path := path_of(image)):
            return Link((path,), None, None, sample_of(self.picture.data, self.picture.axes))
        return link

    def finish(self) -> Path:
        origin = remembered(self.geometry.image, Origin)
        origin.project, origin.embed, self.finished = self.path, self.embed, True
        self._written()
        return self.path


def _overlay(layer: Image | Labels, main: Labels | None, edges: Any) -> Overlay:
    role = "labels" if layer is main else "refined" * (role_of(layer) == "refined")
    role = role if layer is not edges else WALLS if isinstance(layer, Labels) else EDGE_MAP
    names = LOOKS[:-1] if isinstance(layer, Labels) else (*LOOKS[:3], LOOKS[-1])
    return Overlay(layer.name, full_data(layer), role, looks={name: getattr(layer, name) for name in names})


def _highest(overlay: Overlay) -> dict[str, int]:
    """Where it is quick to tell. Reopening then need not unpack the labels."""
    data = overlay.data
    if overlay.role == EDGE_MAP or not isinstance(data, Tiles | np.ndarray):
        return {}
    return {"highest": int(data.highest if isinstance(data, Tiles) else data.max())}


def _view(image: Image, viewer: Any) -> dict[str, Any]:
    return {
        "image": {name: getattr(image, name) for name in KEYWORDS} | {"affine": image.affine.affine_matrix},
        "colormap": image.colormap.name,
        "contrast": list(remembered(image, Contrast).of(image).items()),
        "shown": pixel_in_view(viewer, image),
    }


def _lineage(tracks: Any, geometry: Geometry) -> dict[str, np.ndarray]:
    if tracks is None or tracks.ndim != len(geometry.shape):
        return {}
    pairs = [(daughter, parent) for daughter, parents in tracks.graph.items() for parent in parents]
    return {"tracks": tracks.data, "parents": np.array(pairs, np.int64)}


def _bytes_of(model: Any) -> bytes | None:
    if model is None:
        return None
    from ..nets.model import as_model

    with tempfile.TemporaryDirectory() as folder:
        as_model(model).save(path := Path(folder) / "model.safetensors")
        return path.read_bytes()


def save_project(image: Image, path: PathLike, *, model: Any = None, embed: bool | None = None) -> Path:
    """Save an image's points, settings, labels, keyframes, lineage and model as one `.fixseg` file.

    `model` is the one that the widgets use unless given. The pixels go in too if the image came from no file or
    differs from it; `embed` makes that always or never. A layer that cannot go in is named in a warning.
    """
    job = SaveJob(unwrapped(image), path, model=model, embed=embed)
    job.run()
    for note in job.notes:
        warnings.warn(note, stacklevel=2)
    return job.finish()
