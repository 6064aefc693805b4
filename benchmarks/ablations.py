"""`score.py` with more methods, which show what each part of the product adds.

    ablations.py clicks DATA/stills --methods step-first step first-cut no-cues fixseg
    ablations.py clips  DATA/clips  --methods guide-only no-motion no-keyframe no-guide taught fixseg
    ablations.py refine DATA/clips  --methods no-motion no-guide fixseg

An input is taken from the shipped network by setting it to zero; nothing is retrained.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from unittest import mock

import methods
import numpy as np
import score
import torch

import napari_fixseg as fs
from napari_fixseg.nets import inputs
from napari_fixseg.nets.guided import SmallNet

Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Without the guide, its window still says roughly where the object is.
BLANKED = {
    "no-motion": [inputs.EARLIER, inputs.FLOW, inputs.SPEED, inputs.CHANGE],
    "no-keyframe": [inputs.KEY_MASK, inputs.KEYED, inputs.KEY_IMAGE, inputs.KEY_COLOURS],
    "no-guide": [inputs.GUIDE, inputs.GUIDE_COLOURS],
}


def without(blanked: list[int | slice], method: Method, frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    forward = SmallNet.forward

    def fewer(net: SmallNet, x: torch.Tensor) -> torch.Tensor:
        for channels in blanked:
            x[:, channels] = 0
        return forward(net, x)

    with mock.patch.object(SmallNet, "forward", fewer):
        return method(frames, labels)


def guide_only(frames: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The tracker with a network that hands back its guide."""

    def echo(_: SmallNet, x: torch.Tensor) -> torch.Tensor:
        return torch.stack([12 * x[:, inputs.GUIDE] - 6, torch.full_like(x[:, 0], -9)], 1)

    with mock.patch.object(SmallNet, "forward", echo):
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
