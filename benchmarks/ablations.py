"""`score.py` with more methods, which show what each part of the product adds.

    ablations.py clicks DATA/stills --methods step-first step first-cut no-cues fixseg
    ablations.py clips  DATA/clips  --methods guide-only no-motion no-keyframe no-guide taught fixseg
    ablations.py refine DATA/clips  --methods no-motion no-guide fixseg

An input is taken from the shipped network by setting it to zero; nothing is retrained.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from unittest import mock

import methods
import numpy as np
import score

import napari_fixseg as fs
from napari_fixseg.features.guide import APPEARANCE, Guide
from napari_fixseg.nets.guided import GuidedNet

Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Indices into `Guide.channels`. Without the guide, its window still says roughly where the object is.
BLANKED = {
    "no-motion": [11, *range(APPEARANCE, APPEARANCE + 4)],
    "no-keyframe": [4, 5, 8, 9, 10, 13],
    "no-guide": [7, 12],
}


def without(blanked: list[int], method: Method, frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    channels = Guide.channels

    def fewer(guide: Guide) -> np.ndarray:
        inputs = channels(guide)
        inputs[blanked] = 0
        return inputs

    with mock.patch.object(Guide, "channels", fewer):
        return method(frames, labels)


def guide_only(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The tracker with a network that hands back its guide."""

    def echo(_: GuidedNet, guides: Sequence[Guide]) -> list[np.ndarray]:
        return [np.stack([12 * guide.mask - 6, np.full_like(guide.mask, -9)]) for guide in guides]

    with mock.patch.object(GuidedNet, "estimate", echo):
        return methods.fixseg_clip(frames, labels)


def taught(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """After teaching on the objects of frame 0, for the default time."""
    if len(frames) == 2:  # the scorer's warm-up
        return labels
    axis = -1 if frames.ndim == 4 else None
    return fs.propagate(
        frames, labels, channel_axis=axis, model=fs.train(frames, labels, movie=True, channel_axis=axis)
    ).labels


if __name__ == "__main__":
    stages = {
        "step-first": {"edges": "step", "passes": 0},
        "step": {"edges": "step"},
        "first-cut": {"passes": 0},
        "no-cues": {"colour": 0, "texture": 0},
    }
    methods.CLICKS |= {name: partial(methods.fixseg_clicks, **options) for name, options in stages.items()}
    methods.CLIPS |= {"guide-only": guide_only, "taught": taught}
    for table in (methods.CLIPS, methods.REFINE):
        table |= {name: partial(without, blanked, table["fixseg"]) for name, blanked in BLANKED.items()}
    score.main()
