"""A document as a project: opening it, and saving it without harm to an earlier file."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.grid import tile_shape
from ..arrays.tiles import Tiles, regions
from ..files import check_target
from ..io.picture import Picture
from ..io.project import EDGE_MAP, SUFFIX, WALLS, Overlay, Project, shipped_fingerprint
from ..io.project.archive import copy_into
from ..io.project.link import Link, sample_of, shaped
from ..progress import Progress
from ..timelapse.tracks import as_table
from .layout import MOST_IN_MEMORY, Layout
from .records_file import pack, unpack
from .segmentation import Segmentation
from .stacks import propagated_stacks, recorded_rows
from .state import Document, EdgeMap, Points, SavedFile

PathLike = str | os.PathLike[str]
COMPARED_UP_TO = 2**30  # bytes of another reader's lazy data; past that, samples decide


class Conflict(ValueError):
    """Saving would destroy work that only the earlier file holds."""


def open_image(path: PathLike, *, position: Any = None, axes: str | None = None, drawn: bool = False) -> Document:
    """A new document on an image's file. The keywords are those of `open_picture` and of `Document`."""
    from ..io.reading import ZARR_FILES, open_picture

    path = Path(path).absolute()
    path = path.parent if path.name in ZARR_FILES else path
    picture = open_picture(path, position=position, axes=axes)
    return Document(picture, link=Link((path,), position, axes, sample_of(picture.data, picture.axes)), drawn=drawn)


def open_project(path: PathLike, *, image: PathLike | None = None, drawn: bool = False) -> tuple[Document, list[str]]:
    """The document, and what the user should be told. If the image is missing, all else is still opened."""
    path = Path(path).absolute()
    stamp, project = _stamp(path), Project.load(path)
    document, notes = from_project(project, image=image, drawn=drawn)
    document.file = SavedFile(path, stamp, None, tuple(document.segmentations))
    return document, notes


def from_project(project: Project, *, image: PathLike | None = None, drawn: bool = False) -> tuple[Document, list[str]]:
    picture, notes = project.image, list[str]()
    if project.link:
        picture = replace(picture, levels=(Tiles(picture.data.shape, picture.data.dtype),))
    elif len(picture.levels) == 1 and math.prod(picture.data.shape) * picture.data.dtype.itemsize <= MOST_IN_MEMORY:
        picture = replace(picture, levels=(picture.data[...],))
    document = Document(picture, project.frame_axis, link=project.link, drawn=drawn)
    if project.link:
        document.image_missing = True
        try:
            find_image(document, image)
        except ValueError as error:
            if image:
                raise
            notes.append(f"{error} The labels are open without it.")
    return document, notes + restore(document, project)


def as_viewed(own: Picture, viewed: Picture, *, keep_axes: bool = False) -> Picture:
    """A file's pixels with a project's axes and calibration. The file's counts where the project has none."""
    if not keep_axes and own.data.shape == (squeezed := viewed.squeezed()).data.shape:
        viewed = viewed.with_roles()
        steps = {axis: step for axis, step in own.steps.items() if squeezed.axes[own.axes.index(axis)] == axis}
        levels = shaped(own.levels, viewed.data.shape)
        return replace(own, levels=levels, axes=viewed.axes).calibrated(steps | viewed.steps)
    if own.label_shape != viewed.label_shape:
        shapes = f"shape {tuple(viewed.data.shape)}, but '{own.name}' has {own.data.shape}"
        raise ValueError(f"The project was made on an image of {shapes}.")
    return own  # such as another channel's


def restore(document: Document, project: Project, *, model: bool = True) -> list[str]:
    """Fill a new document, whose image may have other channels than the project's. Gives what the user should know."""
    layout, notes = document.layout, list[str]()
    moved = dict(zip(Layout(project.image).leading, layout.leading, strict=True))
    document.set_image(layout.picture, moved.get(-1 if project.frame_axis is None else project.frame_axis))
    try:
        _fill(document, project, moved)
    except (LookupError, TypeError, StopIteration, RuntimeError) as error:
        raise ValueError("The project is damaged: its records do not fit its labels.") from error
    if tuple(project.image.data.shape) != tuple(layout.data.shape):
        document.channels, document.view = None, {}
    if not model:
        return notes
    with project.model_file() as file:
        if file is not None:
            from ..nets.model import Model

            try:
                document.model = Model.load(file)
            except ValueError as error:
                notes.append(f"The shipped model is used in place of the project's. {error}")
        elif project.shipped != shipped_fingerprint():
            notes.append("The shipped model has changed since this was saved, so a rerun will recompute.")
    document.saved_revision = document.history.revision
    return notes


def _fill(document: Document, project: Project, moved: dict[int, int]) -> None:
    layout = document.layout
    document.points = Points(project.points.reshape(-1, len(layout.spatial)).astype(float), project.ids.astype(int))
    document.settings, document.edges, document.view = project.settings, project.edge_filter, dict(project.view)
    document.channels, document.threshold = project.channels, project.threshold
    for overlay in project.overlays:
        dtype = (
            np.int32 if overlay.role != EDGE_MAP and np.can_cast(overlay.data.dtype, np.int32) else overlay.data.dtype
        )
        data = copy_into(layout.zeros(dtype), overlay.data)
        if overlay.role == EDGE_MAP:
            document.edges = EdgeMap(overlay.name, data)
            continue
        role = overlay.role if overlay.role == "refined" else ""
        labels = document.attach(Segmentation(overlay.name, data, layout, role, looks=dict(overlay.looks), edited=True))
        unpack(labels, overlay, moved)
        document.labels = labels if overlay is project.labels else document.labels
        document.edges = labels if overlay.role == WALLS else document.edges


def find_image(document: Document, elsewhere: PathLike | None = None) -> None:
    """Give a document the pixels that its link points to, or those of a file that has only to be of their shape."""
    picture, link = document.layout.picture, document.link
    assert link is not None
    path, levels = link.find(picture, None if elsewhere is None else Path(elsewhere).absolute())
    document.link, document.linked = replace(link, paths=(path,), sample=sample_of(levels[0], picture.axes)), levels[0]
    document.image_missing = False
    document.set_image(replace(picture, levels=levels), document.layout.frame_axis)


def checked_link(document: Document, progress: Progress | None = None) -> Link | None:
    """The link to the image's file, if opening that gives the document's pixels."""
    picture, link, data = document.layout.picture, document.link, document.layout.data
    if link is None or document.linked is data:
        return link
    with suppress(ValueError, OSError):
        link = replace(link, sample=sample_of(data, picture.axes))
        stored = link.find(picture)[1][0]
        if not isinstance(data, np.ndarray) and math.prod(data.shape) * data.dtype.itemsize > COMPARED_UP_TO:
            return link
        boxes = list(regions(data.shape, tile_shape(data.shape, (1,) * len(data.shape), 2**22)))
        for done, box in enumerate(boxes):
            if not np.array_equal(np.asarray(data[box]), stored[box], equal_nan=data.dtype.kind == "f"):
                return None
            if progress:
                progress(done, len(boxes))
        return link
    return None


def as_project(frozen: Document, link: Link | None) -> Project:
    """Of a snapshot. Without a link, the project holds the pixels."""
    overlays, edges = [], frozen.edges
    if isinstance(edges, EdgeMap):
        overlays.append(Overlay(edges.name, edges.data, EDGE_MAP))
    for labels in frozen.segmentations:
        role = WALLS if labels is edges else "labels" if labels is frozen.labels else labels.role
        tables = {stack: as_table(recorded_rows(labels, stack)) for stack in propagated_stacks(labels)}
        overlays.append(Overlay(labels.name, labels.copy_of_labels(), role, tables, pack(labels), labels.looks))
    return Project(
        frozen.layout.picture,
        link,
        frozen.layout.frame_axis,
        frozen.points.coordinates,
        frozen.points.ids,
        frozen.settings,
        edges if isinstance(edges, str) else None,
        tuple(overlays),
        None if frozen.model is None else _bytes_of(frozen.model),
        view=frozen.view,
        channels=frozen.channels,
        threshold=frozen.threshold,
    )


@lru_cache(1)  # recovery asks after every change
def _bytes_of(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.safetensors")
        return path.read_bytes()


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        return (status := path.stat()).st_mtime_ns, status.st_size
    return 0, 0


class SaveJob:
    """Saves the document as it is when this is planned. `notes` then says what the user should know.

    The pixels go in too if they are in no file; `embed` makes that always or never. If the document's own file holds
    work that would be lost, `Conflict` is raised; with `overwrite`, that file is kept under another name.
    """

    stale = False  # the work is saved whatever happens to it meanwhile

    def __init__(
        self, document: Document, path: PathLike, *, embed: bool | None = None, overwrite: bool = False
    ) -> None:
        path = Path(path).absolute()
        self.path = path if path.suffix.lower() == SUFFIX else path.with_name(path.name + SUFFIX)
        self.document, self.embed, self.overwrite, self.notes = document, embed, overwrite, list[str]()
        if embed is False and document.link is None:
            raise ValueError(f"'{document.name}' came from no file, so the project has to hold its pixels.")
        if embed:
            document.require_image()
        self.frozen, self._segmentations = document.snapshot(), tuple(document.segmentations)
        self._revision = document.history.revision
        self._check()

    def _check(self) -> bool:
        """Whether the earlier file has to be kept."""
        path, file = self.path, self.frozen.file
        check_target(path)
        if not path.is_file():
            return False
        if file is None or file.path.resolve() != path.resolve():
            return False
        if _stamp(path) != file.stamp:
            problem = f"{path.name} has been changed by someone else since it was opened or saved here."
        elif gone := [one.name for one in file.segmentations if one not in self._segmentations]:
            problem = f"{path.name} holds the labels '{gone[0]}', which are no longer here."
        else:
            return False
        if not self.overwrite:
            raise Conflict(problem)
        return True

    def run(self, progress: Progress | None = None) -> None:
        frozen = self.frozen
        link = None if self.embed else checked_link(frozen, progress)
        if self.embed is False and link is None and frozen.link:
            link = replace(frozen.link, sample=sample_of(frozen.layout.data, frozen.layout.picture.axes))
        if link and not link.paths[0].exists():
            self.notes.append(f"The image is no longer at {link.paths[0]}. Keep it beside the project.")
        self.project = as_project(frozen, link)
        if self._check():
            names = (self.path.with_name(f"{self.path.stem} (earlier {n}){SUFFIX}") for n in count(1))
            self.backup = shutil.copy2(self.path, next(name for name in names if not name.exists()))
            self.notes.append(f"The earlier file is kept as {Path(self.backup).name}.")
        self.project.save(self.path, progress=progress)
        self._stamp = _stamp(self.path)

    def apply(self) -> Path:
        self.document.file = SavedFile(self.path, self._stamp, self.embed, self._segmentations)
        self.document.saved_revision = self._revision
        return self.path


def save(document: Document, path: PathLike, progress: Progress | None = None, **options: Any) -> SaveJob:
    """Plan, run and apply a `SaveJob` at once."""
    job = SaveJob(document, path, **options)
    job.run(progress)
    job.apply()
    return job
