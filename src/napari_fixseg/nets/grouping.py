"""From flows to objects: every cell follows the flow, and those that end in one place belong together."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

DOUBLINGS = 7  # so 128 steps, of up to one cell each
STILL = -2.0  # a cell with a lower logit does not move, so that no path crosses the background
FEWEST_CELLS = 3
MOST_CELLS_APART = 2  # for two ends to count as one


class Groups(NamedTuple):
    """Objects on a batch of grids, numbered from 0 over the whole batch."""

    cells: Tensor  # flat indices of the objects' cells
    owners: Tensor  # the object of each of those
    ends: Tensor  # for each object, the flat index of the cell that its flow leads to
    areas: Tensor  # in cells
    strays: Tensor  # for each of `cells`, how far from the object's end it came to rest

    def mean(self, values: Tensor) -> Tensor:
        """(objects, C), of values with one row for each of `cells`."""
        sums = values.new_zeros(len(self.ends), values.shape[1], dtype=torch.float32)
        return sums.index_add(0, self.owners, values.float()) / self.areas[:, None]

    def painted(self, shape: tuple[int, ...]) -> Tensor:
        """The grids, with each object's number plus one."""
        grids = self.cells.new_zeros(shape)
        grids.view(-1)[self.cells] = self.owners + 1
        return grids


@torch.no_grad()
def group(logits: Tensor, flows: Tensor) -> Groups:
    """`logits` are (N, rows, columns). `flows` are (N, 2, rows, columns), x then y."""
    _, height, width = logits.shape
    places = _followed(flows * (logits > STILL)[:, None]).flatten(0, 2)
    cells = (logits > 0).flatten().nonzero()[:, 0]
    places, first = places[cells], cells - cells % (height * width)
    rests = first + places[:, 1].round().long() * width + places[:, 0].round().long()

    votes = torch.bincount(rests, minlength=logits.numel()).view_as(logits).float()
    votes = votes + functional.avg_pool2d(votes, 3, 1, 1) * 9
    uphill = functional.max_pool2d(votes, 2 * MOST_CELLS_APART + 1, 1, MOST_CELLS_APART, return_indices=True)[1]
    for _ in range(4):
        rests = first + uphill.flatten()[rests]
    areas = torch.bincount(rests, minlength=logits.numel())
    large = areas >= FEWEST_CELLS
    kept, ends = large[rests].nonzero()[:, 0], large.nonzero()[:, 0]
    rests, places = rests[kept], places[kept]
    strays = (places - torch.stack([rests % width, rests // width % height], 1)).norm(dim=1)
    return Groups(cells[kept], (large.cumsum(0) - 1)[rests], ends, areas[ends], strays)


def _followed(flows: Tensor) -> Tensor:
    """(N, rows, columns, 2): the x and y where each cell comes to rest. A map applied to itself goes twice as far."""
    height, width = flows.shape[2:]
    xs, ys = (torch.linspace(-1, 1, n, device=flows.device) for n in (width, height))
    half = flows.new_tensor([width - 1, height - 1]) / 2
    goes = (torch.stack(torch.meshgrid(xs, ys, indexing="xy")) + flows / half[:, None, None]).clamp(-1, 1).contiguous()
    for _ in range(DOUBLINGS):
        goes = functional.grid_sample(goes, goes.permute(0, 2, 3, 1), align_corners=True).clamp(-1, 1)
    return (goes.permute(0, 2, 3, 1) + 1) * half
