"""The two networks that turn an object's points into an estimate of it, and so into an edge map.

`extent` looks at a log-polar sampling about the first fixation and finds how far the object goes. `outline` looks
at a window of that size and draws it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from ..features.colour import three_channels
from ..features.masks import parts_at
from ..features.polar import ANGLES, FARTHEST, RINGS, Polar
from ..features.prompt import Estimate, Prompt
from ..features.window import Patch, Window
from .unet import Logits, UNet

SIZE = 96  # cells along a window's side
INPUTS = 8  # three of the image, valid, inside, outside, neighbours, and the ring or the prior
WRAP = 8  # columns repeated at each side of the polar grid, where angles meet
ZOOM = 6.0  # of the second look, for an object that outgrows the polar grid
UNSURE, SURE = 0.85, 0.93
REFRAMINGS = 2
MARK_RADIUS = 4.0  # cells

_RAMP = np.linspace(-1, 1, RINGS, dtype=np.float32)[:, None].repeat(ANGLES, 1)


class ClickNet(nn.Module):
    def __init__(self, extent: Sequence[int] = (32, 64, 96, 160), outline: Sequence[int] = (32, 48, 96, 128)) -> None:
        super().__init__()
        self.config = {"extent": list(extent), "outline": list(outline)}
        self.extent = nn.Sequential(UNet(INPUTS, extent), Logits(extent[0]))
        self.outline = nn.Sequential(UNet(INPUTS, outline), Logits(outline[0]))

    def polar_logits(self, prompts: Sequence[Prompt], polars: Sequence[Polar]) -> Tensor:
        inputs = [_polar_inputs(*pair) for pair in zip(prompts, polars, strict=True)]
        return run(self.extent, inputs)[..., WRAP:-WRAP]

    def window_logits(self, prompts: Sequence[Prompt], priors: Sequence[Estimate]) -> Tensor:
        return run(self.outline, [_window_inputs(*pair) for pair in zip(prompts, priors, strict=True)])

    @torch.no_grad()
    def estimate(self, prompts: Sequence[Prompt]) -> list[Estimate]:
        """One estimate for each object, all in one batch."""
        estimates = self._extents(prompts)
        pending = list(range(len(prompts)))
        for remaining in range(REFRAMINGS, -1, -1):
            logits = self.window_logits([prompts[i] for i in pending], [estimates[i] for i in pending]).cpu().numpy()
            for i, grid in zip(pending, logits, strict=True):
                estimates[i] = Estimate(estimates[i].window, grid)
            pending = [i for i in pending if remaining and badly_framed(prompts[i], estimates[i])]
            if not pending:
                break
            for i in pending:
                estimates[i] = reframe(prompts[i], estimates[i])
        return estimates

    def _extents(self, prompts: Sequence[Prompt]) -> list[Estimate]:
        polars = [Polar(prompt.inside[0]) for prompt in prompts]
        logits = self.polar_logits(prompts, polars).cpu().numpy()
        return [frame(first[0], *self._zoomed(*first)) for first in zip(prompts, polars, logits, strict=True)]

    def _zoomed(self, prompt: Prompt, polar: Polar, logits: np.ndarray) -> tuple[Polar, np.ndarray]:
        """A wider look, if the object outgrows the grid, or is so large that the grid shows no object at all."""
        outgrown = _object(prompt, polar, logits)[-3].any()
        if max(prompt.image.shape) <= FARTHEST or not (outgrown or sureness(logits) < UNSURE):
            return polar, logits
        wide = Polar(polar.centre, ZOOM)
        wider = self.polar_logits([prompt], [wide])[0].cpu().numpy()
        huge = np.abs(wide.span(_object(prompt, wide, wider)) - wide.centre).max(initial=0) > FARTHEST / 2
        return (wide, wider) if outgrown or (huge and sureness(wider) > SURE) else (polar, logits)


def sureness(logits: np.ndarray) -> float:
    """The soft IoU of the chances with their own mask."""
    chance = expit(logits)
    return float(chance[logits > 0].sum() / (np.maximum(chance, logits > 0).sum() + 1))


def as_batch(inputs: Sequence[np.ndarray], net: nn.Module) -> Tensor:
    """(channels, rows, columns) arrays as one tensor on the network's device."""
    batch = torch.from_numpy(np.stack(inputs)).to(next(net.parameters()).device, torch.float32)
    return batch.contiguous(memory_format=torch.channels_last)


def run(net: nn.Module, inputs: Sequence[np.ndarray]) -> Tensor:
    logits: Tensor = net(as_batch(inputs, net))
    return logits.float()


def _marks(points: np.ndarray, shape: tuple[int, ...], wrap: bool = False) -> np.ndarray:
    """A cone at each point of a grid."""
    points = points[((points > -MARK_RADIUS) & (points < np.add(shape, MARK_RADIUS))).all(1)].astype(np.float32)
    if not len(points):
        return np.zeros(shape, np.float32)
    rows, cols = (np.abs(np.arange(n, dtype=np.float32) - points[:, axis, None]) for axis, n in enumerate(shape))
    if wrap:
        cols = np.minimum(cols, shape[1] - cols) * (points[:, :1] > 0)  # the centre lies at every angle
    nearest = (rows[:, :, None] ** 2 + cols[:, None] ** 2).min(0)
    return np.asarray(2 * np.maximum(1 - np.sqrt(nearest) / MARK_RADIUS, 0))


def _channels(patch: Patch, marks: list[np.ndarray], taken: np.ndarray | float, last: np.ndarray) -> np.ndarray:
    (inside, outside, rivals), image = marks, three_channels(patch) * patch.valid
    return np.stack([*image, ~patch.valid, 2 * inside, 2 * outside, np.maximum(rivals, taken), last])


def _polar_inputs(prompt: Prompt, polar: Polar) -> np.ndarray:
    nearest = np.argsort(np.hypot(*(prompt.rivals - polar.centre).T), kind="stable")[:16]
    points = prompt.inside, prompt.outside, prompt.rivals[nearest]
    marks = [_marks(polar.to_grid(some), (RINGS, ANGLES), wrap=True) for some in points]
    taken = polar.cover(prompt.finished, prompt.taken) if prompt.finished else 0.0
    channels = _channels(polar.sample(prompt.image), marks, taken, _RAMP)
    return np.concatenate([channels[..., -WRAP:], channels, channels[..., :WRAP]], axis=2)


def _window_inputs(prompt: Prompt, prior: Estimate) -> np.ndarray:
    window = prior.window
    marks = [
        _marks(window.to_grid(some, SIZE), (SIZE, SIZE)) for some in (prompt.inside, prompt.outside, prompt.rivals)
    ]
    taken = window.cover(prompt.finished, SIZE, prompt.taken) if prompt.finished else 0.0
    return _channels(window.sample(prompt.image, SIZE), marks, taken, expit(prior.logits))


def _object(prompt: Prompt, polar: Polar, logits: np.ndarray) -> np.ndarray:
    """The polar cells in the image that are likely enough to be given room in the window."""
    mask = logits > -0.5
    mask[0] = True
    mask = parts_at(mask, polar.to_grid(prompt.inside))
    points = polar.span(mask)
    mask[mask] = ((points > -1) & (points < prompt.image.shape)).all(1)
    return mask


def frame(prompt: Prompt, polar: Polar, logits: np.ndarray) -> Estimate:
    """The polar estimate in a window that suits it."""
    window = Window.around(np.vstack([polar.span(_object(prompt, polar, logits)), prompt.inside]))
    return Estimate(window, polar.regrid(logits, window, SIZE))


def _span(prompt: Prompt, estimate: Estimate) -> np.ndarray:
    window = estimate.window
    corners = window.span(parts_at(estimate.logits > 0, window.to_grid(prompt.inside, SIZE)))
    return np.vstack([corners.clip(0, np.array(prompt.image.shape) - 1), prompt.inside])


def badly_framed(prompt: Prompt, estimate: Estimate) -> bool:
    """Whether the object reaches its window's border, or is much smaller than the window."""
    window, span = estimate.window, _span(prompt, estimate)
    cells = window.to_grid(span, SIZE)
    cramped = (cells.min() < 2 or cells.max() > SIZE - 3) and window.side < 2 * ZOOM * FARTHEST
    return bool(cramped or Window.around(span).side < 0.7 * window.side)


def reframe(prompt: Prompt, estimate: Estimate) -> Estimate:
    window = Window.around(_span(prompt, estimate), margin=1.45)
    return Estimate(window, estimate.window.regrid(estimate.logits, window, SIZE, fill=-3.0))
