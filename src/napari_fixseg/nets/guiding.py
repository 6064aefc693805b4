"""Running the guided network on the objects of a frame, in batches that stay on its device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..features.guide import Example, Guide, View, cover, grid_size, window_for
from ..features.masks import CroppedMask
from ..features.nearby import read_once
from ..features.plane import Stack
from ..features.window import Window
from .guided import GuidedNet
from .inputs import EARLIER, GUIDE, INVALID, OTHERS, network_inputs

T = TypeVar("T")

CPU_CELLS, GPU_CELLS = 16 * 64**2, 512 * 64**2  # in a batch; a CPU is fastest while the batch fits its cache


class Request(NamedTuple):
    """An object to be outlined in `window`."""

    window: Window
    piece: CroppedMask  # with a `key`, on the neighbouring frame; without, on this one
    neighbour: int
    key: Example | None = None


@torch.no_grad()
def answer(
    net: GuidedNet,
    stack: Stack,
    frame: int,
    requests: Sequence[Request],
    others_of: Callable[[list[np.ndarray]], list[np.ndarray]],
) -> list[tuple[Guide, np.ndarray]]:
    """For each request, what the network was shown once flow had aligned it, and its (2, size, size) logits.

    `others_of` gives each guide a map of the other objects, from the masks of all.
    """
    device, sizes = _device(net), [grid_size(request.window) for request in requests]
    planes = {index: read_once(stack[index]) for index in {frame, *(one.neighbour for one in requests)}}

    def prepare(batch: list[int]) -> Iterator[tuple[Tensor, np.ndarray]]:
        some, size = [requests[i] for i in batch], sizes[batch[0]]
        before = [window_for(one.piece) for one in some]
        now = on_device([View.of(planes[frame], one.window, size) for one in some], device)
        then = _upload(
            [View.of(planes[one.neighbour], at, size).image[0] for at, one in zip(before, some, strict=True)], device
        )
        masks = _upload([cover(window, one.piece, size) for window, one in zip(before, some, strict=True)], device)
        x = network_inputs(now, then, masks, _keys([one.key for one in some], size, device))
        return zip(x, x[:, [0, 1, 2, INVALID, GUIDE, EARLIER]].cpu().numpy(), strict=True)

    def outline(batch: list[int]) -> np.ndarray:
        x = torch.stack([prepared[i][0] for i in batch])
        x[:, OTHERS] = _upload([others[i] for i in batch], device)
        return _infer(net, x)

    # From top to bottom, so that the windows of a batch are near each other.
    order = sorted(range(len(requests)), key=lambda i: requests[i].window.top)
    prepared = _in_batches(prepare, order, sizes, device)
    others = others_of([shown[4] for _, shown in prepared])
    return [
        (Guide(View(shown[:3], shown[3] == 0), shown[4], shown[5], None, near), logits)
        for (_, shown), near, logits in zip(prepared, others, _in_batches(outline, order, sizes, device), strict=True)
    ]


def on_device(views: Sequence[View], device: torch.device) -> Tensor:
    """(N, 4, size, size): brightness, two colour axes, and 1 where there is no pixel."""
    return _upload([np.concatenate([view.image, ~view.valid[None]]) for view in views], device)


def guide_inputs(guides: Sequence[Guide], device: torch.device) -> Tensor:
    """The network's inputs for exercises of one grid size."""
    now = on_device([one.view for one in guides], device)
    earlier, masks, others = _upload([np.stack([one.earlier, one.mask, one.others]) for one in guides], device).unbind(
        1
    )
    with torch.autocast(device.type, enabled=False):  # flow needs all 32 bits
        x = network_inputs(now, earlier, masks, _keys([one.key for one in guides], now.shape[2], device))
    x[:, OTHERS] = others
    return x


def guided_logits(net: GuidedNet, guides: Sequence[Guide]) -> Tensor:
    """For exercises of one grid size."""
    return net(guide_inputs(guides, _device(net))).float()


@torch.no_grad()
def estimate(net: GuidedNet, guides: Sequence[Guide]) -> list[np.ndarray]:
    """(2, size, size) logits for each exercise."""
    device, sizes = _device(net), [len(guide.mask) for guide in guides]
    return _in_batches(
        lambda batch: _infer(net, guide_inputs([guides[i] for i in batch], device)), range(len(guides)), sizes, device
    )


def _device(net: GuidedNet) -> torch.device:
    return next(net.parameters()).device


def _upload(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(arrays, dtype=np.float32)).to(device)


def _keys(keys: Sequence[Example | None], size: int, device: torch.device) -> Tensor | None:
    if not any(keys):
        return None
    return _upload([key.channels if key else np.zeros((4, size, size), np.float32) for key in keys], device)


def _infer(net: GuidedNet, x: Tensor) -> np.ndarray:
    with torch.autocast("cuda", torch.float16) if x.is_cuda else nullcontext():
        return net(x).float().cpu().numpy()


def _in_batches(
    work: Callable[[list[int]], Iterable[T]],
    order: Iterable[int],
    sizes: Sequence[int],
    device: torch.device,
) -> list[T]:
    """Each item's result, from batches of one size. A batch that the device has no room for is halved."""
    groups, results = defaultdict(list), dict[int, T]()
    for i in order:
        groups[sizes[i]].append(i)
    for size, waiting in groups.items():
        count = (CPU_CELLS if device.type == "cpu" else GPU_CELLS) // size**2
        while batch := waiting[:count]:
            try:
                results.update(zip(batch, work(batch), strict=True))
                del waiting[:count]
            except RuntimeError as error:  # MPS has no class of its own for this
                if len(batch) == 1 or not (isinstance(error, torch.OutOfMemoryError) or device.type == "mps"):
                    raise
                count = len(batch) // 2
    return [results[i] for i in range(len(sizes))]
