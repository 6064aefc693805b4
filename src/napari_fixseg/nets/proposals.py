"""Running the finder: arrays in, arrays out, on whichever device it is on."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from .clicks import as_batch
from .device import half_precision
from .finder import Answer, FinderNet, Likeness


class Proposals(NamedTuple):
    """What the finder sees in one box of a zoomed image."""

    logits: np.ndarray
    flows: np.ndarray  # (rows, columns, 2), x then y
    labels: np.ndarray  # at half the resolution; object i has the label i + 1
    scores: np.ndarray  # for each object, the log-odds that it is one whole object
    looks: np.ndarray  # for each object, its mean features


class Examples(NamedTuple):
    """What the finder makes of some examples, each in a window of its own."""

    likeness: Likeness
    looks: np.ndarray
    found: list[Proposals]  # its own answer in each window


@torch.inference_mode()
def study(net: FinderNet, inputs: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> Examples:
    batch = as_batch(inputs, net)
    with half_precision(batch.device):
        levels = net.encode(batch)
        described = net.describe(levels, torch.from_numpy(np.stack(masks)[:, None]).to(batch.device)).transpose(0, 1)
        code, features = likeness = net.likeness(described, torch.ones_like(described[..., 0]))
        answer = net(levels, Likeness(code.expand(len(batch), -1), [one.expand(len(batch), -1) for one in features]))
    return Examples(likeness, net.bodies(described)[0][0].cpu().numpy(), _each(answer))


@torch.inference_mode()
def without_examples(net: FinderNet) -> Likeness:
    """What means the main kind of object, or that which was taught."""
    nothing = torch.zeros(1, 0, net.described, device=next(net.parameters()).device)
    return net.likeness(nothing, nothing[..., 0])


@torch.inference_mode()
def propose(net: FinderNet, inputs: np.ndarray, likeness: Likeness) -> Proposals:
    batch = as_batch([inputs], net)
    with half_precision(batch.device):
        return _each(net(net.encode(batch), likeness))[0]


def _each(answer: Answer) -> list[Proposals]:
    grids = answer.groups.painted(answer.logits[:, ::2, ::2].shape).int()
    parts = answer.logits, answer.flows.permute(0, 2, 3, 1).contiguous(), grids, answer.scores, answer.looks
    logits, flows, labels, scores, looks = (one.cpu().numpy() for one in parts)
    ends = np.maximum.accumulate(labels.max((1, 2))).tolist()  # the batch's objects are numbered image by image
    return [
        Proposals(logits[i], flows[i], np.maximum(labels[i] - first, 0), scores[first:last], looks[first:last])
        for i, (first, last) in enumerate(pairwise([0, *ends]))
    ]
