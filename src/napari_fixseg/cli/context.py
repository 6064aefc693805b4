"""What a job has while it runs: its inputs, model and threads, and room for a large result."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import CHUNK
from ..progress import Progress
from .inputs import Inputs
from .jobs import Job
from .outputs import check, save
from .parser import TO_THE_END
from .record import Record
from .reporting import Reporter

MOST_IN_MEMORY = 2**28  # bytes of labels; more go to the disk


class Context(ExitStack):
    def __init__(self, job: Job, reporter: Reporter, threads: int | None, device: str | None) -> None:
        super().__init__()
        self.job, self.options, self.threads, self.device = job, job.options, threads, device
        self.say, self.stage = reporter.say, reporter.stage
        self.inputs = Inputs(job, job.sources[0], self.say)
        if (frames := self.options.get("frames")) and frames.stop == TO_THE_END:
            count = dict(zip(self.inputs.lead, self.inputs.shape, strict=False)).get(self.inputs.along, 1)
            self.options = {**self.options, "frames": range(frames.start, count)}

    def given(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def limit_threads(self) -> None:
        """Of the libraries that are loaded, until the job ends: a cluster's worker may go on to other work."""
        for module, getter, setter in (
            ("cv2", "getNumThreads", "setNumThreads"),
            ("torch", "get_num_threads", "set_num_threads"),
        ):
            if self.threads and (library := sys.modules.get(module)):
                self.callback(getattr(library, setter), getattr(library, getter)())
                getattr(library, setter)(self.threads)

    def model(self) -> Any:
        from ..nets.model import as_model

        self.limit_threads()
        path, project = self.job.sources[0].files.get("model"), self.inputs.project
        if path or not project:
            return as_model(path)
        from ..io.project import shipped_fingerprint

        if project.model is None and project.shipped != shipped_fingerprint():
            self.say("The shipped model has changed since the project was saved, so results may differ.")
        with project.model_file() as path:
            return as_model(path)

    def networks(self) -> dict[str, Any]:
        """The keywords `model` and `device`."""
        return {"model": self.model(), "device": self.device or self.options.get("device")}

    def zeros(self) -> Any:
        """For the labels. On the output's disk, since a system's temporary folder may be memory."""
        shape = self.inputs.shape
        if prod(shape) * 4 <= MOST_IN_MEMORY:
            return np.zeros(shape, np.int32)
        import zarr

        folder = self.enter_context(tempfile.TemporaryDirectory(prefix=".writing-", dir=self.job.outputs[0].parent))
        chunks = (*(1 for _ in shape[:-2]), *(min(2 * CHUNK, side) for side in shape[-2:]))
        return zarr.create_array(folder, shape=shape, chunks=chunks, dtype=np.int32)

    def check_outputs(self) -> None:
        for path in self.job.outputs:
            check(path, self.inputs)

    def outputs(self) -> Iterator[tuple[Path, Progress]]:
        """Each path to write to, in turn."""
        for receipt in self.job.receipts:
            with receipt.writing() as path:
                yield path, self.stage(f"Saving {path.name}")

    def save(self, labels: Any, record: Record, **work: Any) -> None:
        for path, progress in self.outputs():
            save(path, self.inputs, labels, record, work, progress)
