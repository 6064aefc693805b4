"""Running the finder: arrays in, arrays out, on whichever device it is on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from .clicks import as_batch
from .device import half_precision
from .finder import FinderNet, Likeness


class Proposals(NamedTuple):
    """What the finder sees in one box of a zoomed image."""

    logits: np.ndarray
    flows: np.ndarray  # (rows, columns, 2), x then y
    labels: np.ndarray  # at half the resolution; object i has the label i + 1
    scores: np.ndarray  # for each object, the log-odds that it is one whole object
    looks: np.ndarray  # for each object, its mean features


@torch.inference_mode()
def likeness_of(
    net: FinderNet, inputs: Sequence[np.ndarray], masks: Sequence[np.ndarray]
) -> tuple[Likeness, np.ndarray]:
    """Of examples, each in a window of its own; and their looks. With none, the main kind of object is meant."""
    device = next(net.parameters()).device
    described = torch.zeros(0, net.described, device=device)
    if inputs:
        with half_precision(device):
            shapes = torch.from_numpy(np.stack(masks)[:, None]).to(device)
            described = net.describe(net.encode(as_batch(inputs, net)), shapes)[:, 0]
    likeness = net.likeness(described[None], torch.ones_like(described[None, :, 0]))
    return likeness, net.bodies(described)[0].cpu().numpy()


@torch.inference_mode()
def propose(net: FinderNet, inputs: np.ndarray, likeness: Likeness) -> Proposals:
    with half_precision(next(net.parameters()).device):
        logits, flows, groups, scores, looks = net(net.encode(as_batch([inputs], net)), likeness)
    labels = groups.painted((inputs.shape[1] // 2, inputs.shape[2] // 2)).int()
    return Proposals(*(one.cpu().numpy() for one in (logits[0], flows[0].permute(1, 2, 0), labels, scores, looks)))
