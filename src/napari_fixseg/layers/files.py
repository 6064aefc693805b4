"""Opening images, masks and projects as layers, and saving them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points
from napari.utils.notifications import show_warning

from ..document import storage
from ..document.exchange import read_labels, write_labels
from ..document.storage import PathLike, SaveJob
from ..progress import Progress
from .axes import check_overlay
from .functions import editable_copy
from .session import session_of, view_of
from .unpromised import on_arrival, unwrapped
from .view import View


class Opened(NamedTuple):
    image: Image | None  # None if it is missing
    points: Points
    labels: Labels | None  # those that the points belong to


def open_image(viewer: Any, path: PathLike, *, position: Any = None, axes: str | None = None) -> Image:
    """Add a file or a folder of frames as one lazy Image layer, with its axes, pixel size and frame interval.

    `position` picks a series, or a well and field; `axes`, such as "TCYX", overrides what the file says.
    """
    return session_of(viewer).open(storage.open_image(path, position=position, axes=axes, drawn=True)).image


def open_labels(image: Image, source: PathLike | Image | Labels, *, position: Any = None) -> Labels:
    """Masks from a file, with any lineage beside it, or from a layer, as an editable Labels layer on the image."""
    view, source = view_of(image), unwrapped(source)
    if isinstance(source, Layer):
        return view.layer_of(view.writable(source) or editable_copy(view, source))
    return view.layer_of(read_labels(view.document, Path(source), position))


def open_project(viewer: Any, path: PathLike, *, image: PathLike | None = None) -> Opened:
    """Add a project's layers, and make its model the one in use. Gives the image, points and labels.

    If the image is missing or differs, a warning says so and the rest is opened. `image` says where it is now.
    """
    document, notes = storage.open_project(path, image=image, drawn=True)
    view = session_of(viewer).open(document)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    labels = document.labels and view.layer_of(document.labels)
    return Opened(None if document.image_missing else view.image, view.points_layer(), labels)


def get_reader(path: str | list[str]) -> Callable[[str], list[Layer]] | None:
    """napari's reader hook, for drag and drop."""
    return _read if isinstance(path, str) else None


def _read(path: str) -> list[Layer]:
    """The layers are made in a viewer without a window, and their view moves to the real one with them."""
    document, notes = storage.open_project(path, drawn=True)
    view = session_of(staging := ViewerModel()).open(document)
    view.session.remove(layers := list(staging.layers))
    view.active = False

    def arrived(viewer: Any) -> None:
        session_of(viewer).take(view)
        for note in notes:
            show_warning(note)

    on_arrival(layers[-1], arrived)
    return layers


def plan_save(view: View, path: PathLike, **options: Any) -> SaveJob:
    """Its notes name the layers that cannot go into the project."""
    if view.active:
        view.adopt()
    view.describe()
    job, given = SaveJob(view.document, path, **options), view.document.points
    for layer in view.viewer.layers if view.active else ():
        if view.session.owner(layer) or view.segmentation_of(layer):
            continue
        if isinstance(layer, Points) and len(layer.data) not in (0, len(given)):
            job.notes.append(f"Not in the project: the points '{layer.name}'.")
        elif isinstance(layer, Labels):
            try:
                check_overlay(view.image, layer)
            except ValueError as error:
                job.notes.append(f"Not in the project: {error}")
    return job


def save_project(
    image: Image, path: PathLike, *, model: Any = None, embed: bool | None = None, overwrite: bool = False
) -> Path:
    """Save an image's points, settings, labels, keyframes, lineage and model as one `.fixseg` file.

    `model` is the one in use unless given. The pixels go in too if the image came from no file or differs from it;
    `embed` makes that always or never. A layer that cannot go in is named in a warning.

    If the project's file has changed since it was opened or saved, or holds labels that have been deleted, it is
    replaced only with `overwrite`, and is then kept under another name.
    """
    job = plan_save(view_of(image), path, embed=embed, overwrite=overwrite)
    if model is not None:
        from ..nets.model import as_model

        job.frozen.model = as_model(model)
    job.run()
    for note in job.notes:
        warnings.warn(note, stacklevel=2)
    return job.apply()


def plan_export(view: View, labels: Labels | Image, path: Path, ctc: bool) -> Callable[[Progress | None], None]:
    for layer in view.session.pictures:
        link = next((one.document.link for one in view.session.views if one.image is layer), None)
        source = link.paths[0] if link else layer.source.path
        if layer is not labels and source and path.resolve().is_relative_to(Path(source).resolve()):
            raise ValueError(f"'{layer.name}' is read from {source}, so labels are not written there.")
    view.document.history.settle()
    frozen = view.readable(labels).snapshot()
    return lambda progress: write_labels(frozen, path, ctc=ctc, progress=progress)


def export(image: Image, labels: Labels, path: PathLike, *, ctc: bool = False) -> Path:
    """Write calibrated labels, as the name says: .ome.tif, .ome.zarr, .png, or .zip for ImageJ's ROIs.

    Their lineage goes into a file beside them. With `ctc`, `path` is a folder, and gets the labels and lineage in the
    Cell Tracking Challenge layout.
    """
    plan_export(view_of(image), unwrapped(labels), path := Path(path).absolute(), ctc)(None)
    return path
