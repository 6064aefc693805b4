"""Opening a project as layers: make them on any thread, and add them on the main one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Tracks
from napari.utils.colormaps import AVAILABLE_COLORMAPS
from napari.utils.notifications import show_warning

from ..arrays.tiles import Tiles
from ..io.project import EDGE_MAP, WALLS, Overlay, Project, shipped_fingerprint
from ..io.project.link import Link, sample_of
from ..io.project_tiles import Packed
from ..progress import Progress
from .axes import MOST_IN_MEMORY, Geometry, full_data
from .companions import adopt, companion
from .edges import show_edges
from .ledger import Ledger
from .ledger_arrays import unpack
from .opening import PathLike, image_layer
from .pictures import Origin
from .points import new_points, pen_of, set_ids, store_cut
from .saving import KEYWORDS, LOOKS
from .sliders import fit_view, go_to
from .state import remembered, unwrapped, viewer_of
from .teaching import Models
from .unsaved import saving


class Opened(NamedTuple):
    image: Image | None  # None if it is missing
    points: Points
    labels: Labels | None  # those that the points belong to


class ProjectJob:
    """`notes` then says what the user should know. If the image is missing, all else is still opened."""

    stale = False

    def __init__(self, viewer: Any, path: PathLike, image: PathLike | None = None) -> None:
        self.viewer, self.path, self.elsewhere = viewer, Path(path).absolute(), image
        self.notes: list[str] = []
        self.image: Image | None = None
        self.labels: Any = None
        self.layers: list[tuple[Layer, str]] = []  # with their roles

    def run(self, progress: Progress | None = None) -> None:
        self.project = project = Project.load(self.path)
        try:
            self.find_image(self.elsewhere)
        except ValueError as error:
            if self.elsewhere:
                raise
            self.notes.append(f"{error} The labels are open without it.")
        geometry = Geometry(self.image or self._stand_in())
        edges: Layer | str | None = project.edge_filter
        for overlay in project.overlays:
            layer = _layer(geometry, overlay, progress)
            self.labels = layer if overlay is project.labels else self.labels
            edges = layer if overlay.role in (WALLS, EDGE_MAP) else edges
            self.layers.append((layer, "labels" if layer is self.labels else overlay.role or "other labels"))
        if "tracks" in project.arrays:
            graph = {daughter: [parent] for daughter, parent in project.arrays["parents"].tolist()}
            looks = {"name": "lineage", "blending": "translucent", **geometry.transform(False)}
            self.layers.append((Tracks(project.arrays["tracks"], graph=graph, **looks), "lineage"))
        self.points = new_points(geometry, project.points)
        set_ids(self.points, project.ids, self.labels)
        store_cut(self.points, project.settings, edges)
        pen_of(self.points).numbered_for = self.labels and self.labels.unique_id
        self.layers.append((self.points, "fixations"))
        self.model = self._load_model()
        saving(one for one in (self.model, *(layer for layer, _ in self.layers)) if one)()

    def find_image(self, elsewhere: PathLike | None) -> None:
        picture, link = self.project.image, self.project.link
        if link:
            path, levels = link.find(picture, None if elsewhere is None else Path(elsewhere).absolute())
            link = replace(link, paths=(path,), sample=sample_of(levels[0], picture.axes))
        elif len(levels := picture.levels) == 1 and picture.data.size * picture.data.dtype.itemsize <= MOST_IN_MEMORY:
            levels = (picture.data[...],)
        self.image = self._image(levels, link)
        remembered(self.image, Origin).project = self.path

    def _image(self, levels: tuple[Any, ...], link: Link | None, **more: Any) -> Image:
        project, view = self.project, self.project.view
        limits = {channel: (low, high) for channel, (low, high) in view.get("contrast", ())}
        more |= {name: value for name, value in view.get("image", {}).items() if name in KEYWORDS}
        if view.get("colormap") in AVAILABLE_COLORMAPS:
            more["colormap"] = view["colormap"]
        return image_layer(replace(project.image, levels=levels), link, project.frame_axis, limits, **more)

    def _stand_in(self) -> Image:
        """A blank to lay the layers on. It is never added, since a rerun on it would spoil the labels."""
        blank = self.project.image.data
        return self._image((Tiles(blank.shape, blank.dtype),), None, visible=False)

    def _load_model(self) -> Any:
        with self.project.model_file() as path:
            if path is not None:
                from ..nets.model import Model

                try:
                    return Model.load(path)
                except ValueError as error:
                    self.notes.append(f"The shipped model is used in place of the project's. {error}")
            elif self.project.shipped != shipped_fingerprint():
                self.notes.append("The shipped model has changed since this was saved, so a rerun will recompute.")
        return None

    def arranged(self) -> list[Layer]:
        """The layers to add, from the bottom up."""
        if self.image is None:
            return [layer for layer, _ in self.layers]
        for layer, role in self.layers:
            adopt(layer, self.image, role)
        return [self.image, *(layer for layer, _ in self.layers)]

    def settle(self, viewer: Any) -> None:
        """What is left to do once the layers are in a viewer."""
        if self.model is not (models := remembered(viewer, Models)).current:
            models.use(self.model)
        self.points.mode = "add"
        if self.image is not None:
            if shown := self.project.view.get("shown"):
                go_to(viewer, self.image, shown)
            if self.labels is not None:
                _draw_edges_when_shown(viewer, self.image, self.labels)

    def finish(self) -> Opened:
        for layer in self.arranged():
            self.viewer.add_layer(layer)
        self.settle(self.viewer)
        fit_view(self.viewer, self.image)
        return Opened(self.image, self.points, self.labels)


class FindJob:
    """Puts the missing image of a project that is open under its layers."""

    stale = False

    def __init__(self, opened: ProjectJob, path: PathLike) -> None:
        self.opened, self.path = opened, path

    def run(self, progress: Progress | None = None) -> None:
        self.opened.find_image(self.path)

    def finish(self) -> Any:
        image, *others = self.opened.arranged()
        layers = self.opened.viewer.layers
        layers.insert(min((layers.index(one) for one in others if one in layers), default=len(layers)), image)
        self.opened.settle(self.opened.viewer)
        return image


def _layer(geometry: Geometry, overlay: Overlay, progress: Progress | None) -> Layer:
    data, name = overlay.data, overlay.name
    layer: Layer
    if overlay.role == EDGE_MAP:
        layer = Image(geometry.zeros(data.dtype), name=name, rgb=False, contrast_limits=(0, 1), **geometry.transform())
    elif np.can_cast(data.dtype, np.int32):
        layer = geometry.new_labels(name)
    else:
        layer = Labels(geometry.zeros(data.dtype), name=name, **geometry.transform())
    _fill(full_data(layer), Packed.of(data, (-2, -1)).reshaped(geometry.shape), overlay.looks.get("highest"), progress)
    unpack(overlay.tables, overlay.objects, geometry, remembered(layer, Ledger))
    for look in overlay.looks.keys() & set(LOOKS):
        setattr(layer, look, overlay.looks[look])
    return layer


def _fill(zeros: Any, packed: Packed, highest: int | None, progress: Progress | None) -> None:
    places = []

    def reported() -> Iterator[Any]:
        for place, tile in packed.items:
            places.append(place)
            yield place, tile
            if progress:
                progress(len(places), packed.count)

    tiles = replace(packed, items=reported())
    if isinstance(zeros, Tiles) and zeros.coarser is None and zeros.chunks == packed.chunks and highest is not None:
        zeros.add_packed(((place, tile) for place, tile in tiles.items if tile), highest)
    else:
        tiles.into(zeros)


def _draw_edges_when_shown(viewer: Any, image: Image, labels: Labels) -> None:
    """The `edges` layer starts hidden, and drawing it can take longer than all the rest of opening."""
    image_ref, labels_ref = ref(image), ref(labels)

    def draw(event: Any) -> None:
        if event.type != "visible" or (image := image_ref()) is None or (labels := labels_ref()) is None:
            return
        if (layer := companion(viewer, image, "edges")) is not None and layer.visible:
            viewer.layers.events.disconnect(draw)
            ledger = remembered(labels, Ledger)
            windows = {at: [one.cut.window for one in own.values() if one.cut] for at, own in ledger.objects.items()}
            with suppress(ValueError, IndexError):  # the axes have been given other roles since
                show_edges(viewer, Geometry(image), ledger, {at: some for at, some in windows.items() if some})

    viewer.layers.events.connect(draw)


def open_project(viewer: Any, path: PathLike, *, image: PathLike | None = None) -> Opened:
    """Add a project's layers, and make its model the one that the widgets use. Gives the image, points and labels.

    If the image is missing or differs, a warning says so and the rest is opened. `image` says where it is now.
    """
    job = ProjectJob(unwrapped(viewer), path, image)
    job.run()
    opened = job.finish()
    for note in job.notes:
        warnings.warn(note, stacklevel=2)
    return opened


def get_reader(path: str | list[str]) -> Callable[[str], list[Layer]] | None:
    """napari's reader hook, for drag and drop."""
    return _read if isinstance(path, str) else None


def _read(path: str) -> list[Layer]:
    job = ProjectJob(None, path)
    job.run()

    def arrived(event: Any) -> None:
        """A reader is not told its viewer, but the last layer is sliced as soon as it is in one."""
        try:
            viewer = viewer_of(job.points)
        except ValueError:
            return
        job.points.events.set_data.disconnect(arrived)
        job.settle(viewer)
        for note in job.notes:
            show_warning(note)

    job.points.events.set_data.connect(arrived)
    return job.arranged()
