"""`train`. It stands here because it must know a user's keyframes from computed masks."""

from __future__ import annotations

import time
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..nets.device import as_device
from ..nets.model import Model, as_model
from ..settings import TEACH_SECONDS
from ..training.examples import as_planes, gather, whole_scenes
from ..training.teach import Progress, teach
from .plan import checksums, reconcile_edits
from .tracks import Tracks, as_rows

MOST_SECONDS = 7 * 24 * 3600


def train(
    images: Any,
    labels: Any,
    *,
    complete: bool | Sequence[bool] = False,
    seconds: float = TEACH_SECONDS,
    model: Any = None,
    movie: bool = False,
    channel_axis: int | None = None,
    device: Any = None,
    progress: Progress | None = None,
) -> Model:
    """Teach a model your sample, from objects that you have outlined or accepted.

    Parameters
    ----------
    images : one image, a stack or a list of images
    labels : the same, without channels, or Tracks
        Unlabelled objects do no harm, unless `complete`. Of Tracks, only the keyframes are used.
    complete : bool, or one for each image
        Every object on the image is labelled, so the rest is background. From such images the model learns to `find`
        these objects without examples. For a complete region, pass that part of the image and of its labels.
    seconds : float
        The time budget, reading and scoring included.
    model : Model or path, optional
        Where teaching starts; the shipped model by default. It is not changed. One from `Model.paper` is trained by
        the paper's recipe, for `propagate` and `refine` only.
    movie : bool
        The images are consecutive frames, and an id means the same object on each. True for Tracks.
    channel_axis : int, optional
        Of each image in a list, or of the whole stack.
    device : str, optional
        By default CUDA, then Apple's MPS, then the CPU.
    progress : callable, optional
        Called with the seconds used, their total and the latest loss. Raising `Stop` from it ends the teaching.

    Returns
    -------
    Model
        Its `report` has the number of `objects`, how many were `held_back` for scoring (none if there are few: the
        taught ones are scored), and for "segment" and "timelapse" the mean IoU `before` and `after`. "find" has the
        share of objects found well on the complete images. A network that has not `improved` is left as it was. For
        a paper model, "timelapse" also has the score of the `shipped` network, and the steps in each of the three
        `stages`.
    """
    start = time.perf_counter()
    if not isinstance(seconds, Real) or not 0 < seconds <= MOST_SECONDS:
        raise ValueError(f"seconds must be a number above 0 and at most {MOST_SECONDS}, not {seconds!r}.")
    model, device, only = as_model(model), as_device(device), None
    planes = as_planes(labels.labels if isinstance(labels, Tracks) else labels, None, "labels")
    if isinstance(labels, Tracks):
        rows = reconcile_edits(checksums(plane.read()[0] for plane in planes), as_rows(labels.table))
        movie, only = True, {slot for slot, row in rows.items() if row.keyframe and not row.lost}
    pictures = as_planes(images, channel_axis, "images")
    if np.ndim(complete) and len(np.ravel(complete)) != len(pictures):
        raise ValueError(f"complete has {np.size(complete)} values, but there are {len(pictures)} images.")
    samples, whole = gather(pictures, planes, movie, only), np.flatnonzero(np.broadcast_to(complete, len(pictures)))
    if only is not None:
        whole = np.intersect1d(whole, [frame for frame, _ in only]).astype(int)
    scenes = whole_scenes([pictures[i] for i in whole], [planes[i] for i in whole])
    return teach(samples, scenes, model, float(seconds), start, device, progress)
