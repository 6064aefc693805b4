"""Saving labels in each format that -o names."""

from __future__ import annotations

from math import prod
from pathlib import Path
from typing import Any

from ..files import check_target, lineage_path, replacing
from ..io.ctc import check_ctc_path, save_ctc
from ..io.rois import save_rois
from ..io.writing import SUFFIXES, check_labels_path, save_labels
from ..progress import Progress
from .inputs import Inputs
from .jobs import CTC, PROJECT, ending
from .projects import project_of
from .record import Record


def check(path: Path, inputs: Inputs) -> None:
    """All that can be known before the work."""
    kind, planes = ending(path), prod(inputs.shape[:-2])
    {CTC: check_ctc_path, **dict.fromkeys(SUFFIXES, check_labels_path)}.get(kind, check_target)(path)
    if kind == ".png" and planes > 1:
        raise ValueError(f"A PNG holds one plane, and {inputs.source} has {planes}. End -o in .tif or .zarr.")
    if kind == CTC and not inputs.lead.startswith("T"):
        raise ValueError(f"The Cell Tracking Challenge's layout is for TYX or TZYX, not {inputs.frame.axes}.")


def save(path: Path, inputs: Inputs, labels: Any, record: Record, work: dict[str, Any], progress: Progress) -> None:
    """`work` tells a project how the labels were made."""
    kind, picture = ending(path), inputs.picture.overlaid(labels)
    if kind == PROJECT:
        project_of(inputs, labels, record, **work).save(path, progress=progress)
    elif kind == CTC:
        save_ctc(path, picture, record.parents, progress=progress)
    elif kind == ".zip":
        save_rois(path, picture, progress=progress)
    elif record.tables:
        with replacing(lineage_path(path)) as draft:  # so that both are written before either takes its place
            record.write(draft)
            save_labels(path, picture, progress=progress)
    else:
        save_labels(path, picture, progress=progress)
        lineage_path(path).unlink(missing_ok=True)  # it described the labels that were here before
