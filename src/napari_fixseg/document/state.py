"""The document, and the few ways in which it changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import MAX_LABEL, as_ids
from ..arrays.tiles import filled_tiles
from ..features.masks import CroppedMask
from ..features.window import Box
from ..io.picture import Picture
from ..io.project.link import Link
from ..progress import Progress
from ..settings import FIND_THRESHOLD, CutSettings
from .history import Assignment, History, Patch, RecordChange
from .layout import Index, Layout
from .segmentation import Record, Segmentation

if TYPE_CHECKING:
    from ..nets.model import Model


@dataclass(frozen=True, eq=False)
class Points:
    """The prompts. Equal ids are one object, 0 is background, and a negative one is yet to be numbered."""

    coordinates: np.ndarray  # in pixels, along each axis but the channels
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Any) -> Points:
        return Points(self.coordinates[which], self.ids[which])

    def plus(self, coordinates: Any, ids: Any = None) -> Points:
        """With more points; by default each is a new object."""
        coordinates = np.reshape(coordinates, (-1, self.coordinates.shape[1]))
        ids = self.ids.min(initial=0) - 1 - np.arange(len(coordinates)) if ids is None else ids
        return Points(np.vstack([self.coordinates, coordinates]), np.append(self.ids, ids).astype(int))

    def unnumbered(self) -> Points:
        return Points(self.coordinates, np.where(self.ids > 0, self.ids.min(initial=0) - self.ids, self.ids))

    def equals(self, other: Points) -> bool:
        return np.array_equal(self.ids, other.ids) and np.array_equal(self.coordinates, other.coordinates)


class EdgeMap(NamedTuple):
    """A map of the user's own, of the labels' shape. Larger is stronger."""

    name: str
    data: Any


Edges = str | EdgeMap | Segmentation | None  # a filter's name, a map, painted walls, or None for the network's


class SavedFile(NamedTuple):
    """The project that a document was last read from or written to."""

    path: Path
    stamp: tuple[int, int]  # its time and size then
    embed: bool | None
    segmentations: tuple[Segmentation, ...]


class Document:
    """The work on one image. Every change is an action in its `history`, and is made on one thread.

    Attributes
    ----------
    link : Link or None
        The image's file. `linked` is the array that came from it, if that cannot have changed since.
    labels : Segmentation or None
        The one that the points' ids belong to.
    channels : tuple of int or None
        Those that are used; None is all.
    model : Model or None
        None is the shipped one.
    view : dict
        What a viewer wants to have saved, as JSON.
    """

    def __init__(
        self, picture: Picture, frame_axis: int | None = None, *, link: Link | None = None, drawn: bool = False
    ) -> None:
        self.layout, self.history = Layout(picture, frame_axis, drawn=drawn), History()
        self.link, self.linked = link, picture.data if link else None
        self.image_missing = False
        self.points = Points(np.empty((0, len(self.layout.spatial))), np.empty(0, int))
        self.labels: Segmentation | None = None
        self.settings, self.threshold = CutSettings(), FIND_THRESHOLD
        self.edges: Edges = None
        self.channels: tuple[int, ...] | None = None
        self.model: Model | None = None
        self.view: dict[str, Any] = {}
        self.file: SavedFile | None = None
        self.saved_revision = 0
        self._segmentations: list[Segmentation] = []

    @property
    def name(self) -> str:
        return self.layout.picture.name

    @property
    def segmentations(self) -> list[Segmentation]:
        return [one for one in self._segmentations if one.present]

    @property
    def has_own_model(self) -> bool:
        return any(action.name == "Model" for action in self.history.done)

    @property
    def has_work(self) -> bool:
        return bool(
            len(self.points) or self.file or any(one.edited for one in self.segmentations) or self.has_own_model
        )

    @property
    def unsaved(self) -> bool:
        return self.history.revision != self.saved_revision and self.has_work

    def set_image(self, picture: Picture, frame_axis: int | None) -> None:
        """Other pixels, calibration or frames for the same planes. These belong to the image, so undo leaves them."""
        layout = Layout(picture, frame_axis, drawn=self.layout.drawn)
        if (layout.shape, layout.leading) != (self.layout.shape, self.layout.leading):
            raise ValueError(f"The work is on planes of shape {self.layout.shape}, not {layout.shape}.")
        self.layout = layout
        for one in self._segmentations:
            one.layout = layout
        self.history.announce([])

    def require_image(self) -> None:
        if self.image_missing:
            raise ValueError(f"The image of '{self.name}' is missing: say where it is with Find the image.")

    # Labels come and go.

    def new_labels(self, name: str | None = None, source: Any = None, progress: Progress | None = None) -> Segmentation:
        """Labels that are not attached yet: empty, or a copy of masks. This may run on any thread."""
        layout, name = self.layout, name or f"{self.name} labels"
        labels = Segmentation(name, layout.zeros(), layout, scanned=0)
        if source is not None and not layout.takes(source.shape):
            raise ValueError(f"'{name}' has shape {source.shape}, but the image without channels has {layout.shape}.")
        for box, tile in filled_tiles(source, None, progress) if source is not None else ():
            at = dict(zip(layout.axes_in(source), box, strict=True))
            labels.data[tuple(at.get(axis, 0) for axis in layout.label_axes)] = tile = as_ids(tile, f"'{name}'")
            labels.allocated = max(labels.allocated, int(tile.max()))
        return labels

    def attach(self, labels: Segmentation) -> Segmentation:
        """Take labels in as they are. That is no action, since nothing has been done to them."""
        if labels not in self._segmentations:
            labels.layout = self.layout
            self._segmentations.append(labels)
        return labels

    def detach(self, labels: Segmentation) -> None:
        self._segmentations.remove(labels)
        self.labels = None if self.labels is labels else self.labels

    def remove(self, labels: Segmentation) -> None:
        with self.history.action("Delete layer"):
            self.assign(labels, present=False)
            if labels is self.labels and len(self.points):
                self.assign(self, points=self.points.unnumbered())
            self.assign(self, **{name: None for name in ("labels", "edges") if getattr(self, name) is labels})

    def configure(self, **values: Any) -> None:
        """Set `settings`, `edges` or `channels`. Changes in a row are one action."""
        if (channels := values.get("channels")) is not None:
            count = self.layout.image((0,) * len(self.layout.leading)).channels
            if not channels or not set(channels) <= set(range(count)):
                raise ValueError(f"channels must be some of 0 to {count - 1}, not {list(channels)}.")
            values["channels"] = None if len(set(channels)) == count else tuple(sorted(set(channels)))
        last = self.history.last
        with self.history.action("Settings", last if last and last.name == "Settings" else None):
            self.assign(self, **values)

    def use_model(self, model: Model | None) -> None:
        with self.history.action("Model"):
            self.assign(self, model=model)

    # The changes that actions are made of.

    def assign(self, owner: Document | Segmentation, **values: Any) -> None:
        for name, new in values.items():
            old = getattr(owner, name)
            if not (old is new or (not isinstance(new, EdgeMap | dict) and type(old) is type(new) and old == new)):
                self.history.make(Assignment(owner, name, old, new))

    def allocate(self, labels: Segmentation, count: int) -> range:
        """New ids, above all that labels or points have, and all that were deleted."""
        highest = max(labels.highest(), int(self.points.ids.max(initial=0)) if labels is self.labels else 0)
        self.make_room(labels, highest + count)
        return range(highest + 1, highest + count + 1)

    def make_room(self, labels: Segmentation, highest: int) -> None:
        if highest > max(MAX_LABEL, labels.allocated if labels.data.dtype.itemsize > 4 else 0):
            raise ValueError(f"'{labels.name}' has no ids left: the highest that can be used is {MAX_LABEL}.")
        if highest > np.iinfo(labels.data.dtype).max:
            if not isinstance(labels.data, np.ndarray):
                raise ValueError(
                    f"'{labels.name}' is stored as {labels.data.dtype}, which cannot hold the id {highest}."
                )
            labels.data = labels.data.astype(np.int32)  # the same pixels, so the history still fits them
        self.assign(labels, allocated=max(labels.allocated, highest))

    def write(self, labels: Segmentation, index: Index, where: CroppedMask, values: Any) -> None:
        old = labels.read(index, where.box)
        new = np.where(where.mask, np.asarray(values, old.dtype), old)
        if (old != new).any():
            self.assign(labels, edited=True)
            self.history.make(Patch.of(labels, index, where.box, old, new))

    def put(self, labels: Segmentation, index: Index, mask: CroppedMask, label: int) -> None:
        """Write an object wherever no label is in its way."""
        self.write(labels, index, CroppedMask(mask.box, mask.mask & (labels.read(index, mask.box) == 0)), label)

    def record(self, labels: Segmentation, index: Index, records: Mapping[int, Record | None]) -> None:
        known = labels.records.get(index, {})
        if new := {label: one for label, one in records.items() if one is not known.get(label)}:
            self.assign(labels, edited=True)
            self.history.make(RecordChange(labels, index, {label: known.get(label) for label in new}, new))

    def points_on(self, index: Index, box: Box | None = None) -> np.ndarray:
        """Which points are on a plane, or in a box of it."""
        planes, places = self.layout.locate(self.points.coordinates)
        here = (planes == index).all(1)
        for along, side in zip(places.T, box or (), strict=False):
            here &= (along >= side.start) & (along < side.stop)
        return np.asarray(here)

    def snapshot(self, labels: Sequence[Segmentation] | None = None) -> Document:
        """The document as it is now, to be read on any thread; with only some of its labels, if they are given."""
        self.history.settle()
        frozen = {one: one.snapshot() for one in (self.segmentations if labels is None else labels)}
        copy = object.__new__(Document)
        vars(copy).update(vars(self), _segmentations=list(frozen.values()), view=dict(self.view))
        copy.labels = frozen.get(self.labels) if self.labels else None
        copy.edges = frozen.get(self.edges, self.edges) if isinstance(self.edges, Segmentation) else self.edges
        return copy
