"""The finder's loss, and its score, on batches of episodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..nets.finder import Answer, FinderNet
from ..settings import FIND_THRESHOLD
from .episodes import Episode
from .flows import UNIT
from .scenes.scene import IGNORE

FLOW_WEIGHT, JUDGE_WEIGHT = 2.0, 0.3
SPECK = 6  # cells: a smaller true object is not missed


class Batch(NamedTuple):
    """The crops of several episodes, in the narrow types that are quick to hand from process to process."""

    inputs: Tensor
    cover: Tensor
    truth: Tensor
    examples: Tensor

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Batch:
        inputs, cover, truth, examples = (np.concatenate(parts) for parts in zip(*episodes, strict=True))
        half = (torch.from_numpy(one).half() for one in (inputs, cover))
        return cls(next(half), next(half), torch.from_numpy(truth.view(np.int16)), torch.from_numpy(examples))


class _Attempt:
    """The finder's answer on a batch, beside the truth."""

    def __init__(self, net: FinderNet, batch: Batch) -> None:
        inputs, self.cover, truth, examples = (
            one.to(next(net.parameters()).device, non_blocking=True) for one in batch
        )
        labels = truth[..., 0].long() & IGNORE
        self.known, self.inside = labels != IGNORE, (labels != IGNORE) & (labels != 0)
        self.flows = truth[..., 1:].permute(0, 3, 1, 2) / UNIT - 1
        # Each object's number in the whole batch.
        self.objects = labels + torch.arange(len(labels), device=labels.device)[:, None, None] * (IGNORE + 1)
        self.count = len(labels) * (IGNORE + 1)

        levels = net.encode(inputs.float().contiguous(memory_format=torch.channels_last))
        masks = labels[:, None] == examples[..., None, None]
        described, given = net.describe(levels, masks), masks.flatten(2).any(2)
        shared = (one.unflatten(0, (-1, 2)).flatten(1, 2).repeat_interleave(2, 0) for one in (described, given))
        self.answer: Answer = net(levels, net.likeness(*shared))

    def overlaps(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each group's best IoU with a true object, whether it lies where the truth is known, and the true areas."""
        groups, objects = self.answer.groups, self.objects[:, ::2, ::2].flatten()
        areas = torch.bincount(objects, self.inside[:, ::2, ::2].flatten().float(), self.count)
        pairs, shared = torch.unique(groups.owners * self.count + objects[groups.cells], return_counts=True)
        ours, theirs = pairs // self.count, areas[pairs % self.count]
        ious = shared * (theirs > 0) / (groups.areas[ours] + theirs - shared).clamp(min=1)
        best = ious.new_zeros(len(groups.ends)).scatter_reduce(0, ours, ious, "amax")
        return best, groups.mean(self.known[:, ::2, ::2].flatten()[groups.cells, None])[:, 0] > 0.5, areas


def finder_loss(net: FinderNet, batch: Batch) -> Tensor:
    tried = _Attempt(net, batch)
    answer, inside = tried.answer, tried.inside
    areas = torch.bincount(tried.objects.flatten(), minlength=tried.count)[tried.objects]
    small = (300 / areas).sqrt().clamp(0.4, 2.5) * inside  # objects are counted, not pixels
    entropy = functional.binary_cross_entropy_with_logits(answer.logits, tried.cover.float(), reduction="none")
    # An image of few objects has as much to teach as a crowded one.
    scarce = (inside.float().mean((1, 2), keepdim=True) + 0.1).rsqrt() / 2
    mask_loss = (entropy * scarce * torch.where(inside, small.sqrt(), tried.known)).mean() * 2
    led = small * scarce * (tried.flows.abs().sum(1) > 0.5)
    flow_loss = ((answer.flows - tried.flows).square().sum(1) * led).sum() / (led.sum() + 1)
    best, counts, _ = tried.overlaps()
    judged = functional.binary_cross_entropy_with_logits(answer.scores, (25 * (best - 0.5)).sigmoid(), reduction="none")
    return mask_loss + FLOW_WEIGHT * flow_loss + JUDGE_WEIGHT * (judged * counts).sum() / (counts.sum() + 1)


@torch.no_grad()
def finder_score(net: FinderNet, batches: Iterable[Batch]) -> float:
    """Matches over matches, misses and false finds, as a mean over the IoU thresholds 0.5, 0.6 and 0.7."""
    matches, either = np.zeros(3), 0
    for batch in batches:
        tried = _Attempt(net, batch)
        best, counts, areas = tried.overlaps()
        kept = counts & (tried.answer.scores.sigmoid() >= FIND_THRESHOLD) & (tried.answer.groups.areas >= SPECK)
        matches += [int((best[kept] > least).sum()) for least in (0.5, 0.6, 0.7)]
        either += int(kept.sum()) + int((areas >= SPECK).sum())
    return float((matches / np.maximum(either - matches, 1)).mean())
