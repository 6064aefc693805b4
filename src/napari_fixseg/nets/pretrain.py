"""Train the shipped networks: `python -m napari_fixseg.nets.pretrain DATA WORK`."""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
import torch

from ..training.scenes.corpus import Corpus
from ..training.shipped import train_clicks, train_finder, train_guided
from .device import as_device
from .model import SHIPPED, Model, as_model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="A network with 0 steps is taken from the shipped model."
    )
    parser.add_argument("data", type=Path, help="a folder of SET/images and SET/labels")
    parser.add_argument("work", type=Path, help="for checkpoints, from which a second run goes on")
    parser.add_argument("--click-steps", type=int, default=21000)
    parser.add_argument("--guided-steps", type=int, default=34000)
    parser.add_argument("--finder-steps", type=int, default=16000)
    parser.add_argument("--finder-batch", type=int, default=4, help="pairs of crops; a GPU can take far more")
    parser.add_argument("--device", help="for the finder; by default a GPU, if there is one")
    parser.add_argument("--workers", type=int, default=0, help="processes that make the finder's batches")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    corpus, shipped = Corpus(args.data), as_model(None)
    clicks, guided, finder = shipped.clicks, shipped.guided, shipped.finder
    if args.click_steps:
        clicks = train_clicks(corpus, args.click_steps, args.work)
    if args.guided_steps:
        guided = train_guided(corpus, args.guided_steps, args.work, clicks)
    if args.finder_steps:
        device = as_device(args.device)
        finder = train_finder(corpus, args.finder_steps, args.work, device, args.finder_batch, args.workers)
    Model(clicks, guided, finder=finder).save(args.work / SHIPPED.name, half=True)


if __name__ == "__main__":
    main()
