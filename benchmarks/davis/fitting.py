"""Stage 3 of the recipe, on the cached features."""

from functools import partial

import cv2
import numpy as np
import torch
from cache import CROP, MOTION_TAPS, TAPS
from data import SIZE
from measures import region
from safetensors import safe_open
from torch.nn import functional

from napari_fixseg.nets.paper import PaperNet
from napari_fixseg.nets.pspnet import resnet_shape
from napari_fixseg.training import recipe
from napari_fixseg.training.fit import Optimiser, mask_loss, schedule
from napari_fixseg.training.scenes.motion import spoiled

STRIDES = {"look0": 4, "look1": 8, "look2": 16, "look3": 32, "move0": 8, "move1": 16, "move2": 32, "move3": 64}
STRIDES |= {"pictures": 2, "masks": 2}


WIDTH, BRANCH = 64, 64
STEPS, CHECKS, RATE, DECAY, DROPOUT = 800, 5, 3e-3, 0.1, 0.2
WINDOW = 256, 384  # of a cached crop, for one example
FROM_FSEG, SPOILT = 0.5, 0.15  # shares of the guides; the rest come from any of the methods


def network(guidance, encoders):
    paper = {"appearance": resnet_shape(50), "motion": resnet_shape(18), "taps": TAPS, "motion_taps": MOTION_TAPS}
    net = PaperNet(paper | {"width": WIDTH, "branch": BRANCH, "guidance": guidance})
    for own, given in zip(net.encoders, encoders, strict=True):
        own.resnet, own.taps = given.resnet, given.taps
    return net.to(memory_format=torch.channels_last)


def read(path, box=None):
    """A cached frame, or its pixels from (top, left) to (bottom, right), which are multiples of 64."""
    with safe_open(path, "pt") as file:
        whole = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if box is None:
        return whole
    return {key: one[*map(slice, *np.array(box) // STRIDES[key])] for key, one in whole.items()}


def inputs(frames):
    """The first three arguments of `PaperNet.decode`."""
    batch = {key: torch.stack([one[key] for one in frames]).permute(0, 3, 1, 2) for key in list(STRIDES)[:-1]}
    looks, moves = ([batch[f"{kind}{i}"] for i in range(4)] for kind in ("look", "move"))
    return looks, moves, batch["pictures"].bfloat16() / 255


@torch.no_grad()
def logits_of(net, frame, guide):
    """At half resolution."""
    guide = cv2.resize(guide.astype(np.float32), (SIZE[0] // 8, SIZE[1] // 8), interpolation=cv2.INTER_AREA)
    with torch.autocast("cpu", torch.bfloat16):
        return net.decode(*inputs([frame]), torch.from_numpy(guide)[None, None])[0, 0].float().numpy()


def held_score(net, davis, work, every=6):
    """J from FSEG's masks, on some frames of the videos that are held out."""
    scores = []
    for video in davis.videos("held"):
        some = []
        for i in range(1, davis.length(video) - 1, every):
            logits = logits_of(net, read(work / f"held/{video}/{i:05}.safetensors"), davis.mask("fseg", video, i))
            truth = davis.mask(None, video, i)
            some.append(region(cv2.resize(logits, truth.shape[::-1]) > 0, truth))
        scores.append(np.mean(some))
    print("held-out J", np.round(scores, 3), f"{np.mean(scores):.4f}", flush=True)
    return np.mean(scores)


def train(davis, work, encoders, guidance, steps, sgd):
    """`sgd` takes the paper's optimiser, schedule and loss, which need many more steps."""
    torch.manual_seed(0)
    rng, net = np.random.default_rng(0), network(guidance, encoders)
    paths, methods = sorted(work.glob("train/*/*.safetensors")), davis.methods("train")

    def example():
        corner = 64 * rng.integers(np.subtract(CROP, WINDOW) // 64 + 1)
        frame = read(paths[rng.integers(len(paths))], (corner, corner + WINDOW))
        masks, draw = frame["masks"].numpy(), rng.random()
        truth = masks[..., 0] / np.float32(255)
        if draw < SPOILT and (mask := truth > 0.5).any():
            return frame, truth, spoiled(rng, mask, rng.uniform(0.05, 0.5), ~mask).astype(np.float32)
        method = methods.index("fseg") if draw > 1 - FROM_FSEG else rng.integers(len(methods))
        return frame, truth, masks[..., 1 + method] / np.float32(255)

    def lesson():
        frames, truths, guides = zip(*(example() for _ in range(recipe.BATCH)), strict=True)
        looks, moves, pictures = inputs(frames)
        looks[1:] = (functional.dropout2d(one, DROPOUT) for one in looks[1:])
        logits = net.decode(looks, moves, pictures, torch.from_numpy(np.stack(guides))[:, None]).float()
        if sgd:
            return recipe.cross_entropy(logits, torch.from_numpy(np.stack(truths))[:, None])
        return mask_loss(logits[:, 0], [np.stack([truth, np.ones_like(truth)]) for truth in truths])

    changes = {"optimiser": partial(Optimiser, rate=RATE, decay=DECAY), "schedule": partial(schedule, warm_up=0.03)}
    frozen, losses = [part for one in net.encoders for part in (one.resnet, one.taps)], []

    def score():
        print(f"{guidance}, step {len(losses)}, loss {np.mean(losses[-100:]):.3f}:", end=" ")
        return held_score(net, davis, work)

    clock = np.arange(steps) / steps
    best = recipe.train_rest(
        net, frozen, lesson, clock, losses.append, score, checks=CHECKS, **({} if sgd else changes)
    )
    return net, best
