"""Teaching from the user's own objects in one document or in several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..features.plane import Plane
from ..features.window import Box as Rectangle
from ..features.window import whole
from .layout import Index
from .segmentation import Segmentation, intersection
from .stacks import propagated_stacks
from .state import Document

if TYPE_CHECKING:
    from ..nets.model import Model


class TeachJob:
    """Learns from pairs of a document and its labels. `options` go to `napari_fixseg.train`."""

    stale = False  # a model needs none of them to last

    def __init__(self, pairs: Sequence[tuple[Document, Segmentation]], **options: Any) -> None:
        for document, _ in pairs:
            document.require_image()
        self.documents, self.options = [document for document, _ in pairs], {"model": pairs[0][0].model, **options}
        self.frozen = [document.snapshot([labels]) for document, labels in pairs]

    def run(self, progress: Any = None) -> None:
        from ..timelapse.training import train

        images, masks, complete, numbers = [], [], [], dict[Any, int]()
        movie = self.options.get("movie", len(self.frozen) == len(self.frozen[0].layout.leading) == 1)
        followed = [
            bool(one.layout.leading and (movie or propagated_stacks(one.segmentations[0]))) for one in self.frozen
        ]

        def number(*key: Any) -> int:
            """Equal ids are one object only within a stack that it was followed through."""
            return numbers.setdefault(key, len(numbers) + 1)

        for document, linked in zip(self.frozen, followed, strict=True):
            (labels,), layout = document.segmentations, document.layout
            for stack, index in sorted((layout.at_frame(one, 0) if linked else one, one) for one in layout.planes()):
                regions = [box for where, box in labels.complete if where == index]
                image, everything = layout.image(index, document.channels), whole(layout.plane_shape)
                for box in [everything] if everything in regions else [everything, *regions]:
                    images.append(image if box == everything else Plane(image.read(*box), 1, 2, 0))
                    apart = [] if box in regions else regions
                    masks.append(_accepted(labels, index, box, apart, partial(number, document, stack)))
                    complete.append(box in regions)
        in_order = len(images) == sum(prod(document.layout.counts) for document in self.frozen)
        options = {"complete": complete, **self.options, "movie": any(followed) and in_order}
        self.model = train(images, masks, **options, progress=progress)

    @property
    def improved(self) -> bool:
        scores = (part for part in self.model.report.values() if isinstance(part, dict))
        return any(part["improved"] for part in scores) or (self.model.finds_alone and "find" in self.model.report)

    def apply(self) -> Model:
        for document in self.documents if self.improved else ():
            document.use_model(self.model)
        return self.model


def _accepted(
    labels: Segmentation, index: Index, region: Rectangle, apart: Sequence[Rectangle], number: Callable[[int], int]
) -> LazyArray:
    """The user's own objects in a region, read only when asked; without those in regions that are taught `apart`."""
    shape = [side.stop - side.start for side in region]

    def read(box: Box) -> np.ndarray:
        plane = np.zeros(shape, np.int32)
        for label, mask in labels.users_masks(index).items():
            if (shared := intersection(region, mask.box)) and not any(intersection(one, mask.box) for one in apart):
                plane[shared[0]][mask.mask[shared[1]]] = number(label)
        return plane[box]

    return LazyArray(shape, np.int32, read)
