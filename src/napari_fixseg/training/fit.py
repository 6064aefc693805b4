"""The loss and the optimiser that all training shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..nets.device import fast_half, half_precision, isolate_triton

MOST_SKIPPED = 5


def mask_loss(logits: Tensor, targets: Sequence[np.ndarray], areas: np.ndarray | None = None) -> Tensor:
    """Cross-entropy plus one minus soft IoU. Each target is the truth and each cell's weight, as two channels."""
    truth, weight = torch.from_numpy(np.stack(targets)).to(logits).unbind(1)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, weight)
    chance = logits.sigmoid()
    if areas is not None:
        # Far cells are so large that the faintest doubt about them would outweigh the object.
        cells = torch.from_numpy(areas).to(logits)
        weight = weight * torch.minimum(cells, 4 * (truth * cells).amax((1, 2), keepdim=True) + cells.min())
    shared = (chance * truth * weight).sum((1, 2))
    either = ((chance + truth) * weight).sum((1, 2)) - shared
    return 3 * entropy + (1 - (shared + 1) / (either + 1)).mean()


class Optimiser:
    """Muon for the hidden convolutions, which learns in far fewer steps than Adam, and Adam for the rest.

    Muon works in bfloat16, so a device that only emulates it gets Adam throughout. `sgd` gives plain
    descent instead, with momentum, for the paper's recipe.
    """

    def __init__(self, net: nn.Module, rate: float, decay: float = 0.0, *, sgd: bool = False) -> None:
        isolate_triton()
        self.rate, self.parameters = rate, [p for p in net.parameters() if p.requires_grad]
        self.device, self.skipped = self.parameters[0].device, 0
        muon = fast_half(self.device) and not sgd
        self.kernels = [p for p in self.parameters if p.ndim == 4 and len(p) >= 16 and muon]
        # Muon takes matrices: these share the kernels' memory, which is in channels-last order.
        self.matrices = [_as_matrix(kernel.data) for kernel in self.kernels]
        rest = [p for p in self.parameters if not any(p is kernel for kernel in self.kernels)]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(rest, rate, momentum=0.9, weight_decay=decay)
            if sgd
            else torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0.0)
        ]
        if self.matrices:
            self.parts.insert(0, torch.optim.Muon(self.matrices, rate, decay, 0.9, adjust_lr_fn="match_rms_adamw"))

    def step(self, lesson: Callable[[], Tensor], share: float) -> float:
        """Learn from one lesson at this share of the full rate, and return its loss."""
        with half_precision(self.device):
            loss = lesson()
        loss.backward()
        finite = bool(torch.isfinite(nn.utils.clip_grad_norm_(self.parameters, 2.0)))
        self.skipped = 0 if finite else self.skipped + 1
        if self.skipped >= MOST_SKIPPED:
            raise FloatingPointError(
                f"The gradients of {MOST_SKIPPED} steps in a row were not finite, so nothing is learnt."
            )
        if finite:
            for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
                matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
            for part in self.parts:
                part.param_groups[0]["lr"] = self.rate * share
                part.step()
        for parameter in self.parameters:
            parameter.grad = None
        return float(loss.detach())


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def schedule(done: float, warm_up: float) -> float:
    """The share of the full rate once the share `done` of the training is over."""
    return max(0.0, min(done / warm_up + 0.02, 1.0, (1 - done) / 0.7))


def poly(done: float) -> float:
    return max(0.0, 1 - done) ** 0.9


def stepped(done: float) -> float:
    """A tenth after every 5 of 20 epochs."""
    return 0.1 ** min(int(4 * done), 3)
