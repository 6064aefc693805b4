"""Running one job."""

from __future__ import annotations

from importlib import import_module

from .context import Context
from .jobs import Job
from .reporting import Reporter

HOMES = {
    "segment": "segmenting",
    "propagate": "stacks",
    "refine": "stacks",
    "train": "teaching",
    "measure": "measuring",
}


def run(job: Job, reporter: Reporter, threads: int | None = None, device: str | None = None) -> None:
    for receipt in job.receipts:
        receipt.check()
    with Context(job, reporter, threads, device) as context:
        getattr(import_module(f".{HOMES[job.command]}", __package__), job.command)(context)
