"""One document as layers. What the user does to the layers becomes actions, and each action redraws them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from ..arrays.tiles import Tiles
from ..document import editing
from ..document.editing import Click
from ..document.history import Assignment, Change, Patch
from ..document.layout import Index
from ..document.segmentation import Segmentation
from ..document.state import Document, EdgeMap, Edges
from ..io.project.link import Link
from ..settings import CutSettings
from . import overlays, unpromised
from .axes import TRANSFORM, align, check_overlay, fits, full_data, layout_of, transform
from .images import image_layer, looks_of
from .navigation import pixel_in_view
from .points import FILTER, LEARNED, new_points, point_looks, read_points, show_points, stored_settings

if TYPE_CHECKING:
    from .session import Session


class View:
    """`layers` has the layer of each segmentation, and `extras` those that show nothing that is not in the document."""

    def __init__(self, session: Session, image: Image, document: Document | None = None) -> None:
        if document is None:
            layout = layout_of(image)
            document = Document(layout.picture, layout.frame_axis, drawn=True)
            if image.source.path:
                document.link = Link((Path(image.source.path).absolute(),), None, None, np.empty(0))
        self.session, self.document, self.image = session, document, image
        self.layers: dict[Segmentation, Labels] = {}
        self.made: set[Layer] = set()  # by us, and not by the user
        self.extras = overlays.Extras(self)
        self.edge_layer: Image | None = None  # of a supplied map
        self.active = True  # False while it is put away, or its image is deleted
        self.has_points = False  # whether the points are shown
        self.defaults: tuple[CutSettings, Edges] | None = None  # what the console's keywords have overruled
        self._busy = False
        document.history.listeners.append(self.sync)
        self.watch(image)

    @property
    def viewer(self) -> Any:
        return self.session.viewer

    def watch(self, image: Image) -> None:
        for name in (*TRANSFORM, "data", "metadata", "axis_labels", "name"):
            getattr(self.image.events, name).disconnect(self._on_image)
            getattr(image.events, name).connect(self._on_image)
        self.image = image

    @property
    def shown(self) -> Index:
        """The plane in view."""
        at, layout = pixel_in_view(self.viewer, self.image), self.document.layout
        return tuple(int(np.clip(round(at[axis]), 0, layout.data.shape[axis] - 1)) for axis in layout.leading)

    def check_orientation(self) -> None:
        layout, extra = self.document.layout, self.viewer.dims.ndim - self.image.ndim
        if {axis - extra for axis in self.viewer.dims.displayed} != {layout.row_axis, layout.col_axis}:
            raise ValueError(
                f"The view is 3D or rolled, but objects are outlined in axes {layout.row_axis} and {layout.col_axis} "
                f"of '{self.image.name}'. Show those two, or change the axes under More."
            )

    # From layers to the document.

    def _on_image(self) -> None:
        """A pixel size is often set only after work has begun. Other planes need another document."""
        old = self.document.layout
        try:
            new = layout_of(self.image)
            described = [(one.frame_axis, one.picture.axes, one.picture.scale, one.picture.units) for one in (old, new)]
            if new.data is not old.data or described[0] != described[1]:
                self.document.set_image(new.picture, new.frame_axis)
            else:  # a new name is no work
                old.picture = new.picture
        except ValueError:
            self.watch(image_layer(self.document))
            self.session.leave(self)
            return
        for layer in (*self.made, *self.extras.values()):
            align(layer, self.image)

    def segmentation_of(self, layer: Layer | None) -> Segmentation | None:
        return next((labels for labels, own in self.layers.items() if own is layer), None)

    def bind(self, layer: Labels, labels: Segmentation | None = None) -> Segmentation:
        """Make a Labels layer part of the document, and no longer of another."""
        for other in self.session.views:
            if other is not self and (theirs := other.segmentation_of(layer)):
                labels = other.release(theirs)
        labels = (
            labels or self.segmentation_of(layer) or Segmentation(layer.name, full_data(layer), self.document.layout)
        )
        self.layers[self.document.attach(labels)] = layer
        layer.events.paint.connect(self._on_paint)
        for name in ("data", "visible", "colormap"):
            getattr(layer.events, name).connect(self._on_labels)
        unpromised.route_history(layer, self.document.history.undo, self.document.history.redo)
        return labels

    def release(self, labels: Segmentation) -> Segmentation:
        layer = self.layers.pop(labels)
        layer.events.disconnect(self)
        unpromised.unroute_history(layer)
        self.made.discard(layer)
        self.document.detach(labels)
        return labels

    def owns(self, layer: Layer) -> bool:
        """Whether it was made for this image, or has been edited, used or saved with it."""
        labels, document = self.segmentation_of(layer), self.document
        used = (document.labels, document.edges, *(document.file.segmentations if document.file else ()))
        return layer in self.made or layer in self.extras.values() or bool(labels and (labels.edited or labels in used))

    def adopt(self) -> None:
        """Bind the Labels layers that lie on the image, and that no image owns."""
        for layer in self.viewer.layers:
            if isinstance(layer, Labels) and not (self.segmentation_of(layer) or self.session.owner(layer)):
                with suppress(ValueError):
                    check_overlay(self.image, layer)
                    self.bind(layer)

    def readable(self, layer: Any) -> Segmentation:
        """Any layer of masks that lies on the image."""
        check_overlay(self.image, layer)
        if labels := (self.session.owner(layer) or self).segmentation_of(layer):
            return labels if labels.layout is self.document.layout else replace(labels, layout=self.document.layout)
        return Segmentation(layer.name, full_data(layer), self.document.layout)

    def writable(self, layer: Any) -> Segmentation | None:
        """None if the masks cannot be edited where they are, and have to be copied."""
        check_overlay(self.image, layer)
        if not (isinstance(layer, Labels) and fits(self.image, layer)):
            return None
        data = full_data(layer)
        if layer.multiscale:
            editable = isinstance(layer, unpromised.Labels)
        elif isinstance(data, np.ndarray):
            editable = data.flags.writeable
        else:
            editable = isinstance(data, Tiles) or not getattr(data, "read_only", True)
        return self.bind(layer) if editable else None

    def unused_labels(self) -> Segmentation:
        """For "New layer": those that the points belong to, if they have no layer yet."""
        labels = self.document.labels
        return labels if labels and labels not in self.layers else self.document.new_labels()

    def edges_from(self, source: Layer | str | None) -> Edges:
        if not isinstance(source, Layer):
            return source
        if not isinstance(source, Image | Labels) or source in self.extras.values():
            raise ValueError(
                f"'{source.name}' cannot be the edge map: use another Image layer, or walls in a Labels layer."
            )
        if source is not self.image:
            check_overlay(self.image, source)
        if isinstance(source, Labels):
            return self.bind(source)
        self.edge_layer, edges = source, self.document.edges
        unchanged = isinstance(edges, EdgeMap) and edges.data is full_data(source)
        return edges if unchanged else EdgeMap(source.name, full_data(source))

    def settings_in(self, points: Points) -> tuple[CutSettings, Edges] | None:
        """Those that were saved with the points, if any were."""
        if (stored := stored_settings(points)) is None:
            return None
        settings, name = stored
        if name == LEARNED or name.startswith(FILTER):
            return settings, name.partition(FILTER)[2] or None
        if name not in self.viewer.layers:
            raise ValueError(f"These points were cut on the edges '{name}', and that layer is gone: choose the edges.")
        return settings, self.edges_from(self.viewer.layers[name])

    def _on_labels(self, event: Any) -> None:
        if (labels := self.segmentation_of(event.source)) is None or self._busy:
            return
        if (data := full_data(event.source)) is not labels.data:
            if tuple(data.shape) != tuple(labels.data.shape):
                self.release(labels).present = False
            else:
                labels.data, labels.scanned = data, None
                self.document.history.announce([])
        if event.type == "data":
            self.sync([])
        elif event.source is self.main_layer and "fill" in self.extras:
            setattr(self.extras["fill"], event.type, getattr(event.source, event.type))

    def _on_paint(self, event: Any) -> None:
        """Take the stroke back, and have the document make it."""
        if (labels := self.segmentation_of(event.source)) is None:
            return
        dabs = list(unpromised.dabs_of(event))
        for where, old, _ in reversed(dabs):
            labels.data[where] = old
        places, _, values = zip(*dabs, strict=True)
        pixels = tuple(map(np.concatenate, zip(*places, strict=True)))
        editing.paint(self.document, labels, pixels, np.concatenate(values))

    def _on_points(self, event: Any) -> None:
        if self._busy or str(event.action).endswith("ing") or event.source is not self.extras.get("fixations"):
            return
        document, kind, before = self.document, self.session.kind, self.document.points
        points = read_points(event.source, self.viewer, self.image, document.layout)
        added = points.coordinates[len(before) :]
        clicked = str(event.action) == "added" and len(added) == 1 and document.layout.holds(added[0])
        with self.editing_points():
            if document.points is not before:  # other labels have been chosen, in which the ids mean nothing
                points = points.unnumbered()
            if clicked and kind is Click.SAME:
                editing.click(document, added[0], kind, self.this_object)
            elif len(added):
                ids = np.zeros(len(added)) if kind is Click.BACKGROUND else None
                editing.set_points(document, points[: len(before)].plus(added, ids))
            else:
                editing.set_points(document, points, erase=self.session.is_live)

    @contextmanager
    def editing_points(self, *, at_once: bool = False) -> Iterator[None]:
        """One action of the user's. With Live, or `at_once`, the points that it changes are then to be cut."""
        document, session = self.document, self.session
        clicker = session.clicker if self is session.current else None
        with document.history.action("Point") as action:
            if clicker:
                clicker.prepare_labels()
            before = document.points
            yield
            edited, gone = editing.difference(document.points, before), editing.difference(before, document.points)
            if clicker and (session.live or at_once) and len(edited := edited.plus(gone.coordinates, gone.ids)):
                with suppress(ValueError):  # the cut reports it
                    editing.number_points(document)
                clicker.waiting.append((action, edited))

    @property
    def this_object(self) -> int | None:
        """That of the selected point, or else of the last one."""
        ids, layer = self.document.points.ids, self.extras.get("fixations")
        selected = [ids[i] for i in (layer.selected_data if layer else ()) if i < len(ids) and ids[i]]
        return next(map(int, [*selected, *ids[ids != 0][-1:]]), None)

    def take_points(self, layer: Points) -> None:
        """Go on from points that were saved and opened again, in their own layer."""
        if layer.source.path:  # a file holds pixels, and neither the transform nor the looks
            align(layer, self.image)
            for name, value in (looks := point_looks(self.document.layout)).items():
                setattr(layer, name, value)
            layer.current_size, layer.current_border_width = looks["size"], looks["border_width"]
        points, stored = read_points(layer, self.viewer, self.image, self.document.layout), self.settings_in(layer)
        align(layer, self.image)
        self.extras.drop("fixations")
        self.extras["fixations"], layer.mode = layer, "add"
        layer.events.data.connect(self._on_points)
        with self.document.history.action("Points"):
            editing.set_points(self.document, points)
            if stored:
                self.document.configure(settings=stored[0], edges=stored[1])

    def on_removed(self, layer: Layer) -> None:
        """The user has deleted a layer. That can be undone too."""
        document, roles = self.document, [role for role, own in self.extras.items() if own is layer]
        if layer is self.image:
            self.active = False
            history, changes = document.history, document.history.revision - document.saved_revision
            while changes and history.last and history.last.name == "Delete layer":  # the list is being cleared
                history.undo()
                changes -= 1
            document.saved_revision = history.revision - changes
            self.session.leave(self, later=True)
        for role in roles:
            del self.extras[role]
        labels = self.segmentation_of(layer)
        if self.active and (labels or roles == ["fixations"]):
            with document.history.action("Delete layer"):
                if labels:
                    document.remove(labels)
                else:
                    editing.set_points(document, document.points[:0])

    def describe(self) -> None:
        """Note in the document what only the layers know, for saving."""
        for labels, layer in self.layers.items():
            labels.name, labels.looks = layer.name, {name: getattr(layer, name) for name in overlays.LOOKS}
        if self.edge_layer and isinstance(self.document.edges, EdgeMap):
            self.document.edges = EdgeMap(self.edge_layer.name, self.document.edges.data)
        if not self.document.image_missing:
            self.document.view |= looks_of(self.image)
        if self.image in self.viewer.layers:
            self.document.view["shown"] = pixel_in_view(self.viewer, self.image)

    # From the document to layers.

    def layer_of(self, labels: Segmentation) -> Labels:
        """Made and added, if it is not there."""
        if labels not in self.layers:
            looks = {name: value for name, value in labels.looks.items() if name in overlays.LOOKS}
            self.made.add(layer := overlays.labels_layer(self.image, labels.name, labels.data, **looks))
            self.bind(layer, labels)
        self.add(self.layers[labels])
        return self.layers[labels]

    def add(self, layer: Layer, under: Layer | None = None) -> None:
        """Under the points."""
        layers, under = self.viewer.layers, under or self.extras.get("fixations")
        if self.active and layer not in layers:
            above = under not in layers or (self.image in layers and layers.index(under) < layers.index(self.image))
            unpromised.insert_quietly(self.viewer, len(layers) if above else layers.index(under), layer)

    def points_layer(self) -> Points:
        if new := "fixations" not in self.extras:
            self.extras["fixations"] = layer = new_points(self.image, self.document.layout)
            show_points(layer, self.document, self.colours_of(self.document.labels))
            layer.events.data.connect(self._on_points)
        self.has_points, layer = True, self.extras["fixations"]
        self.add(layer)
        if new and self.active:
            self.viewer.layers.selection.active, layer.mode = layer, "add"
        return layer

    @property
    def main_layer(self) -> Any:
        """That of the labels that the points belong to, if there is one."""
        return self.document.labels and self.layers.get(self.document.labels)

    def colours_of(self, labels: Segmentation | None) -> Any:
        if labels is None or labels not in self.layers:
            return overlays.colormap()
        return self.layers[labels].colormap.model_copy(update={"use_selection": False})

    def sync(self, changes: list[Change] | None = None) -> None:
        """Bring the layers up to date with some changes, or with everything."""
        document = self.document
        names = {one.name for one in changes or () if isinstance(one, Assignment)}
        self.defaults = None if names & {"settings", "edges"} else self.defaults
        if not self.active:
            return
        self._busy = True
        try:
            self._show_labels([one for one in changes or () if isinstance(one, Patch)])
            if self.has_points and (changes is None or names & {"points", "labels", "settings", "edges"}):
                if "fixations" in self.extras:
                    show_points(self.extras["fixations"], document, self.colours_of(self.document.labels))
                elif len(document.points):
                    self.points_layer()
            if changes is None or names & {"parents", "present"}:
                self.extras.show_lineage()
            if changes is None or names & {"complete", "labels"}:
                self.extras.show_complete()
            if (edges := self.extras.get("edges")) and edges.visible:
                edges.data = overlays.edge_levels(document)
            if changes is None or "channels" in names:
                self.extras.show_channels()
            self.extras.show_ids()
        finally:
            self._busy = False
        self.session.on_document(self, names)

    def _show_labels(self, patches: list[Patch]) -> None:
        document = self.document
        self.session.remove([layer for labels, layer in self.layers.items() if not labels.present])
        for labels in document.segmentations:
            if labels.edited or labels in self.layers:
                layer, boxes = self.layer_of(labels), [one.box for one in patches if one.owner is labels]
                if full_data(layer) is not labels.data:  # widened
                    layer.data = labels.data
                elif boxes:
                    unpromised.redraw(layer, boxes)
        self.extras.show_fill([one.box for one in patches if one.owner is document.labels])

    def show(self) -> None:
        """Put the layers into the viewer, for the first time or again."""
        self.active, document = True, self.document
        if self.image not in self.viewer.layers and not document.image_missing:
            self.viewer.add_layer(self.image)
        if isinstance(edges := document.edges, EdgeMap):
            if self.edge_layer is None:
                looks = {"name": edges.name, "rgb": False, "contrast_limits": (0, 1), "visible": False}
                self.edge_layer = Image(overlays.layer_data(edges.data), **looks, **transform(self.image))
                self.made.add(self.edge_layer)
            self.add(self.edge_layer)
        self.sync()
