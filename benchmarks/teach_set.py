"""Teach on every object of the first half of a set's images, and score clicks on the other half."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

import methods
import numpy as np
import score

import napari_fixseg as fs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one set, such as DATA/stills/micro-histology")
    parser.add_argument("--seconds", type=float, default=300)
    args = parser.parse_args()
    stills = score.read_stills(args.folder)
    taught, others = stills[: len(stills) // 2], stills[len(stills) // 2 :]
    images = [image for _, image, _ in taught]
    labels = [np.where(truth == score.IGNORE, 0, truth) for _, _, truth in taught]
    model = fs.train(images, labels, seconds=args.seconds, channel_axis=-1 if images[0].ndim == 3 else None)
    print(model.report)
    for name, used in (("shipped", None), ("taught", model)):
        score.show(name, args.folder.name, score.click_through(others, partial(methods.fixseg_clicks, model=used)))
