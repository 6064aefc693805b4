"""The guided network's input channels, made on its device from a batch of windows."""

from __future__ import annotations

import torch
from torch import Tensor

from .flow import warp, window_flow

# Channels of the appearance encoder, then of the motion encoder.
IMAGE, INVALID, KEY_MASK, KEYED, OTHERS, GUIDE, KEY_IMAGE, EARLIER = slice(0, 3), 3, 4, 5, 6, 7, slice(8, 11), 11
GUIDE_COLOURS, KEY_COLOURS, FLOW, SPEED, CHANGE = 12, 13, slice(14, 16), 16, 17
BINS = 12  # along each axis of a colour histogram


def network_inputs(views: Tensor, earlier: Tensor, masks: Tensor, keys: Tensor | None) -> Tensor:
    """All but OTHERS, which needs the carried masks of a whole frame.

    `views` are as `guiding.on_device` gives them, and `earlier` is the neighbouring frame's brightness. `keys` are the
    keyframes' images and masks, with zeros for an object that has none. Where there is a keyframe, the mask is the
    neighbouring frame's, and is carried.
    """
    count, _, *shape = views.shape
    x, grey, valid = views.new_zeros(count, CHANGE + 1, *shape), views[:, :1], 1 - views[:, 3:]
    x[:, IMAGE], x[:, INVALID] = views[:, IMAGE] * valid, views[:, 3]  # flow sees no blank, which would hold it still
    if keys is None:
        flow = window_flow(grey, earlier[:, None])
    else:
        flow, key_flow = window_flow(torch.cat([grey, grey]), torch.cat([earlier[:, None], keys[:, :1]])).split(count)
        x[:, KEYED], keys = keys[:, 3].amax((1, 2), keepdim=True) > 0, warp(keys, key_flow)
        x[:, KEY_IMAGE], x[:, KEY_MASK] = keys[:, :3], keys[:, 3]
    x[:, EARLIER], carried = warp(torch.stack([earlier, masks], 1), flow).unbind(1)
    x[:, GUIDE] = torch.where(x[:, KEYED] > 0, carried * valid[:, 0], masks)

    colours = _bins(x[:, IMAGE])
    x[:, GUIDE_COLOURS] = _likelihood(colours, x[:, GUIDE], colours)
    if keys is not None:
        x[:, KEY_COLOURS] = _likelihood(_bins(x[:, KEY_IMAGE]), x[:, KEY_MASK], colours) * x[:, KEYED]
    inside = x[:, GUIDE, None] > 0.5
    own = (flow * inside).sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp(min=1)
    x[:, FLOW] = flow = _arcsinh(flow - own)
    x[:, SPEED], x[:, CHANGE] = flow.square().sum(1).sqrt(), 2 * (x[:, 0] - x[:, EARLIER])
    return x


def _arcsinh(x: Tensor) -> Tensor:
    """torch's own is not vectorised on the CPU."""
    return (x.abs() + (x * x + 1).sqrt()).log().copysign(x)


def _bins(images: Tensor) -> Tensor:
    scaled = images.flatten(2) * images.new_tensor([[3], [7], [7]]) + (BINS / 2 + 0.5)
    return (images.new_tensor([BINS**2, BINS, 1]) @ scaled.clamp(0, BINS - 1).floor()).round().long()


def _likelihood(colours: Tensor, masks: Tensor, asked: Tensor) -> Tensor:
    """For each colour `asked`, from -1 if it is only found outside the mask to 1 if only inside."""
    weights = masks.flatten(1)
    inside, outside = (
        masks.new_zeros(len(masks), BINS**3).scatter_add_(1, colours, side) / (side.sum(1, keepdim=True) + 1)
        for side in (weights, 1 - weights)
    )
    return ((inside - outside) / (inside + outside + 1e-3)).gather(1, asked).view(masks.shape)
