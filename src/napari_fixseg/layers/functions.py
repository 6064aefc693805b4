"""What the buttons do, for the console. Each is one action in the image's document, and finishes before it returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from ..arrays import as_ids
from ..document import editing, finding, stacks
from ..document.finding import FindJob
from ..document.segmentation import Segmentation
from ..document.segmenting import SegmentJob
from ..document.stacks import PropagateJob, RefineJob
from ..document.teaching import TeachJob
from ..progress import Progress
from ..timelapse.tracks import Tracks
from .axes import full_data
from .points import number_new_points, read_points, write_features
from .session import view_of
from .unpromised import unwrapped
from .view import View

if TYPE_CHECKING:
    from ..nets.model import Model


def editable_copy(view: View, masks: Image | Labels, progress: Progress | None = None) -> Segmentation:
    return view.document.new_labels(f"{masks.name} (editable)", full_data(masks), progress)


def _target(view: View, labels: Labels | Image | None) -> Segmentation:
    """The labels to write to: new ones, those of the layer, or a copy if that cannot be edited where it is."""
    if (labels := unwrapped(labels)) is None:
        return view.unused_labels()
    return view.writable(labels) or editable_copy(view, labels)


def fixations(image: Image, pixels: Any = (), ids: Any = None) -> Points:
    """The image's `fixations` layer, with new points at `pixels`, as if they had been clicked.

    Each point has an index for every axis but the channels, such as (frame, row, column), whatever the image's
    calibration. Equal `ids` are one object and 0 is background; by default each point is a new object.
    """
    view = view_of(image)
    pixels, count = np.asarray(pixels, float), len(view.document.layout.spatial)
    if pixels.size and (pixels.ndim != 2 or pixels.shape[1] != count):
        raise ValueError(f"The points on '{image.name}' must have shape (N, {count}), not {pixels.shape}.")
    if ids is not None and (ids := as_ids(ids, "ids")).shape != (len(pixels),):
        raise ValueError(f"ids must have one value for each of the {len(pixels)} points, not {ids.shape}.")
    layer = view.points_layer()
    with view.editing_points():
        editing.set_points(view.document, view.document.points.plus(pixels.round(6), ids))
    return layer


def segment(
    image: Image,
    points: Points,
    labels: Labels | Image | None = None,
    *,
    ids: Any = None,
    edges: Layer | str | EllipsisType | None = ...,
    model: Any = ...,
    **settings: Any,
) -> Labels:
    """Outline the objects at the points, into `labels` or a new layer, and show their edge map in `edges`.

    Each point's id is kept in its feature "object"; `ids` sets them, with 0 for background. `edges` is a filter's
    name, an Image layer, or a Labels layer of walls. `model` is by default the image's, and None is the shipped one.
    The rest is as in `napari_fixseg.segment`.

    Edges and settings that are not given are the widget's, or those that were saved with the points. Labels that cannot
    be edited where they are, such as a mask in an Image layer, are first copied into a new layer.
    """
    view, points, edges = view_of(image), unwrapped(points), unwrapped(edges)
    document, own = view.document, points is view.extras.get("fixations")
    given = read_points(points, view.viewer, view.image, document.layout)
    if ids is not None and (ids := as_ids(ids, "ids")).shape != (len(given),):
        raise ValueError(f"ids must have one value for each of the {len(given)} points, not {ids.shape}.")
    if labels is not None and edges is unwrapped(labels):
        raise ValueError(
            f"'{labels.name}' cannot be the edge map: use another Image layer, or walls in a Labels layer."
        )
    saved = None if own or document.has_work or edges is not ... else view.settings_in(points)
    defaults = view.defaults or saved or (document.settings, document.edges)
    chosen = {
        "settings": replace(defaults[0], **settings),
        "edges": defaults[1] if edges is ... else view.edges_from(edges),
    }
    target = _target(view, labels)
    if not own and len(document.points) and view.extras.pop("fixations", None):
        view.has_points = False  # the document goes on with the given points, and the earlier layer is the user's
    with document.history.action("Segment") as action:
        renumber = document.labels not in (None, target) and target.highest()
        editing.use_labels(document, target)
        if ids is not None or not own:
            given = given.unnumbered() if renumber else given
            editing.set_points(document, given if ids is None else replace(given, ids=ids.astype(int)))
        document.configure(**chosen)
        job = SegmentJob(document, join=action)
    view.defaults = defaults
    if model is not ...:
        from ..nets.model import as_model

        job.frozen.model = model and as_model(model)
    job()
    if not own:
        write_features(points, document, document.points.ids[: len(given)])
        points.events.data.connect(number_new_points)
    view.extras.edges()
    return view.layer_of(target)


def find(
    image: Image,
    labels: Labels | Image | None = None,
    *,
    threshold: float | None = None,
    all_frames: bool = False,
    **options: Any,
) -> Labels:
    """Add every object that is like the user's own in `labels`, on the plane in view or on `all_frames` of its stack.

    Earlier finds that were neither accepted nor edited are replaced. Those under `threshold`, a confidence from 0 to 1,
    are kept hidden. `options` are `model` (by default the image's) and `device`.
    """
    view = view_of(image)
    layout, shown = view.document.layout, view.shown
    planes = [layout.at_frame(shown, frame) for frame in range(layout.counts[layout.along])] if all_frames else [shown]
    if threshold is not None:
        finding.set_threshold(view.document, threshold)
    job = FindJob(view.document, _target(view, labels), planes, **options)()
    view.extras.edges()
    return view.layer_of(job.labels)


def mark_complete(image: Image, labels: Labels, region: tuple[slice, slice] | None = None) -> None:
    """Say that every object on the plane in view, or in a region of its rows and columns, is labelled as it should be.

    The finds there are accepted, and `train` learns from it what is background too.
    """
    view = view_of(image)
    if (own := view.writable(unwrapped(labels))) is None:
        raise ValueError(f"'{labels.name}' cannot be edited where it is: copy it with open_labels first.")
    rows, cols = (
        slice(*side.indices(n)[:2])
        for side, n in zip(region or (slice(None),) * 2, own.layout.plane_shape, strict=True)
    )
    finding.mark_complete(view.document, own, view.shown, (rows, cols))


def propagate(image: Image, labels: Labels | Image, **options: Any) -> Labels:
    """Carry the user's labels through the stack in view, in their own layer, and show the lineage in a Tracks layer.

    Masks from an earlier run are recomputed only where a keyframe has changed. `options` are those of
    `napari_fixseg.propagate`: `model` (by default the image's), `device`, `frames` and `ids`. Labels that cannot be
    edited where they are go into a new layer.
    """
    view = view_of(image)
    stack = view.document.layout.at_frame(view.shown, 0)
    return view.layer_of(PropagateJob(view.document, _target(view, labels), [stack], **options)().labels)


def refine(image: Image, labels: Labels | Image, **options: Any) -> Labels:
    """Improve the masks on every frame, into a new layer. `options` are as for `propagate`."""
    view = view_of(image)
    stack = view.document.layout.at_frame(view.shown, 0)
    return view.layer_of(RefineJob(view.document, view.readable(unwrapped(labels)), [stack], **options)().result)


def tracks(image: Image, labels: Labels | Image) -> Tracks:
    """A layer's labels along the stack in view, with the table of keyframes, parents and confidence."""
    view = view_of(image)
    stack = view.document.layout.at_frame(view.shown, 0)
    return stacks.tracks(view.readable(unwrapped(labels)), stack)


def train(images: Image | Sequence[Image], labels: Labels | Sequence[Labels], **options: Any) -> Model:
    """Teach a model on one pair of layers or on lists of them, and make it the model in use.

    Finds, and masks from Propagate and Refine, count only once they are accepted or edited. `options` are those of
    `napari_fixseg.train`: `seconds`, `model` and `device`.
    """
    images, labels = (list(some) if isinstance(some, list | tuple) else [some] for some in (images, labels))
    if len(images) != len(labels) or not images:
        raise ValueError(f"There are {len(images)} Image layers but {len(labels)} Labels layers: give them in pairs.")
    views = list(map(view_of, images))
    job = TeachJob(
        [(view.document, view.readable(unwrapped(own))) for view, own in zip(views, labels, strict=True)], **options
    )
    job.run()
    return job.apply()
