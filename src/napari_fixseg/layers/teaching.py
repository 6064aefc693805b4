"""Teaching from layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils.events import EventEmitter

from ..arrays import as_ids
from ..features.masks import masks_of
from ..features.plane import Plane
from .axes import Geometry, full_data
from .editing import check_labels
from .ledger import Ledger
from .state import remembered, unwrapped, viewer_of

if TYPE_CHECKING:
    from ..nets.model import Model


class Models:
    """The models that a viewer has used."""

    def __init__(self) -> None:
        self._history: list[Model | None] = []
        self.changed = EventEmitter(self, "changed")

    @property
    def current(self) -> Model | None:
        """None for the shipped one."""
        return self._history[-1] if self._history else None

    def use(self, model: Model | None) -> None:
        self._history.append(model)
        self.changed()

    def go_back(self) -> None:
        del self._history[-1:]
        self.changed()


def model_in_use(image: Image) -> Model | None:
    return remembered(viewer_of(unwrapped(image)), Models).current


class TeachJob:
    """Learns from pairs of layers. `options` go to `napari_fixseg.train`."""

    def __init__(self, pairs: Sequence[tuple[Image, Labels]], **options: Any) -> None:
        self.pairs, self.options = [(Geometry(image), labels) for image, labels in pairs], options
        for geometry, labels in self.pairs:
            check_labels(geometry, labels, writing=False)
        self.viewer = viewer_of(pairs[0][0])
        self.stale = False  # a model needs none of its layers

    def run(self, progress: Any = None) -> None:
        from ..timelapse.training import train

        images, masks = [], []
        for geometry, labels in self.pairs:
            axes, computed = geometry.leading, remembered(labels, Ledger).computed
            for indices in product(*(range(geometry.data.shape[axis]) for axis in axes)):
                position = tuple(zip(axes, indices, strict=True))
                images.append(geometry.plane(position))
                masks.append(_Accepted(geometry.overlay(full_data(labels), position), computed.get(position, set())))
        movie = len(self.pairs) == 1 and len(self.pairs[0][0].leading) == 1
        self.model = train(images, masks, **{"movie": movie, **self.options}, progress=progress)

    def finish(self) -> Model:
        if any(isinstance(part, dict) and part["improved"] for part in self.model.report.values()):
            remembered(self.viewer, Models).use(self.model)
        return self.model


@dataclass(frozen=True)
class _Accepted:
    """A plane of labels, read only when asked, without the masks that were computed and never checked."""

    plane: Plane
    computed: set[tuple[int, int]]
    dtype = np.dtype(np.int32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.plane.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        labels = as_ids(self.plane.read()[0], "labels").copy()
        for label, piece in masks_of(labels).items() if self.computed else ():
            if (label, piece.checksum) in self.computed:
                labels[piece.box][piece.mask] = 0
        return np.asarray(labels[index])


def train(images: Image | Sequence[Image], labels: Labels | Sequence[Labels], **options: Any) -> Model:
    """Teach a model on one pair of layers or on lists of them, and make it the viewer's model.

    Masks from Propagate and Refine count only once they have been edited. `options` are those of
    `napari_fixseg.train`: `seconds`, `model` and `device`.
    """
    images, labels = (list(some) if isinstance(some, list | tuple) else [some] for some in (images, labels))
    if len(images) != len(labels) or not images:
        raise ValueError(f"There are {len(images)} Image layers but {len(labels)} Labels layers: give them in pairs.")
    options.setdefault("model", model_in_use(images[0]))
    job = TeachJob([(unwrapped(image), unwrapped(own)) for image, own in zip(images, labels, strict=True)], **options)
    job.run()
    return job.finish()
