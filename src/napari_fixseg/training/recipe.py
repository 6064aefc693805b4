"""The paper's training (section IV-B): each encoder alone, then the rest of the network with both frozen."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..nets.guided import GuidedNet
from ..nets.guiding import estimate, guide_inputs
from ..nets.paper import PaperNet, window_inputs
from ..nets.pspnet import motion_picture, resized
from .augment import Frame, augmented
from .fit import Optimiser, poly, stepped
from .guided_lessons import Exercise
from .scenes.noise import Rng

BATCH, EPOCHS = 8, 20
ENCODER_RATE, RATE, DECAY = 0.01, 0.1, 1e-4
_DESCENT = partial(Optimiser, rate=RATE, decay=DECAY, sgd=True)
Clock = Iterable[float]  # before each step, the share of the stage that is done
Told = Callable[[float], object]  # each step's loss


class Batch(NamedTuple):
    rgb: Tensor
    flow: Tensor
    guide: Tensor
    truth: Tensor
    known: Tensor  # where the truth counts


def _guide(rng: Rng, one: Exercise, mask: np.ndarray, small: GuidedNet) -> np.ndarray:
    """Masks of several algorithms: `mask`, which is carried by flow or spoilt; the small network's; a threshold's."""
    draw = rng.random()
    if draw < 0.12:
        return (estimate(small, [one.guide])[0][0] > 0).astype(np.float32)
    if draw < 0.24 and (inside := mask > 0.5).any():
        grey = cv2.normalize(one.guide.view.image[0], np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        bright = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1] > 0
        near = cv2.dilate(inside.view(np.uint8), np.ones((3, 3), np.uint8), iterations=len(mask) // 16)
        return (near * (bright == (bright[inside].mean() > 0.5))).astype(np.float32)
    return mask


def batch_of(rng: Rng, source: Callable[[], Exercise | None], small: GuidedNet, side: int) -> Batch:
    """Augmented windows, on the device of the `small` network."""
    device, planes = next(small.parameters()).device, []
    for one in islice(filter(None, (source() for _ in count())), BATCH):
        parts = window_inputs(guide_inputs([one.guide], device))
        rgb, flow, mask = (part[0].permute(1, 2, 0).cpu().numpy() for part in parts)
        frame = Frame(rgb, flow, np.dstack([_guide(rng, one, mask[..., 0], small), *one.target[:2]]))
        centre, zoom = len(rgb) * rng.uniform(0.45, 0.55, 2), side / len(rgb)
        planes.append(np.dstack(augmented(rng, frame, (side, side), centre, (0.9 * zoom, 1.15 * zoom))))
    return Batch(*torch.from_numpy(np.stack(planes)).to(device).permute(0, 3, 1, 2).split([3, 2, 1, 1, 1], 1))


def cross_entropy(logits: Tensor, truth: Tensor, known: Tensor | None = None) -> Tensor:
    return functional.binary_cross_entropy_with_logits(resized(logits.float(), truth.shape[2:]), truth, known)


def train_encoder(net: PaperNet, which: int, batches: Callable[[], Batch], clock: Clock, told: Told) -> None:
    """Stage 1 or 2: the appearance or the motion PSPNet learns to segment, with a classifier of its own."""
    encoder, classifier = net.encoders[which], nn.Conv2d(net.paper.width, 1, 1).to(net.last.weight.device)
    optimiser = Optimiser(nn.Sequential(encoder, classifier).train().requires_grad_(), ENCODER_RATE, DECAY, sgd=True)

    def lesson(batch: Batch) -> Tensor:
        picture = motion_picture(batch.flow, halved=bool(encoder.taps)) if which else batch.rgb
        return cross_entropy(classifier(encoder(encoder.stages(picture))), batch.truth, batch.known)

    for done in clock:
        told(optimiser.step(partial(lesson, batches()), poly(done)))


def train_rest(
    net: PaperNet,
    frozen: Iterable[nn.Module],
    lesson: Callable[[], Tensor],
    clock: Clock,
    told: Told,
    score: Callable[[], float],
    *,
    checks: int = EPOCHS,
    optimiser: Callable[[PaperNet], Optimiser] = _DESCENT,
    schedule: Callable[[float], float] = stepped,
) -> float:
    """Stage 3. The network is scored at `checks` even intervals, and is left at its best score, which is returned."""
    frozen = nn.ModuleList(frozen)
    net.requires_grad_()
    frozen.requires_grad_(False)
    fixed = {tensor.data_ptr() for tensor in frozen.state_dict().values()}
    live = {name: tensor for name, tensor in net.state_dict().items() if tensor.data_ptr() not in fixed}
    descent, best, kept, checked = optimiser(net), -np.inf, {}, 0

    def check() -> None:
        nonlocal best, kept
        net.eval()
        if (now := score()) > best:
            best, kept = now, copy.deepcopy(live)

    for done in clock:
        if int(done * checks) > checked:
            checked = int(done * checks)
            check()
        net.train()
        frozen.eval()
        told(descent.step(lesson, schedule(done)))
    check()
    net.load_state_dict(kept, strict=False)
    return best
