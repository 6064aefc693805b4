"""Many jobs: skipping those that are done, running the rest on a cluster, and summing up."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache

from ..batch.receipts import hash_inputs, stamp
from .jobs import Job, JobResult
from .reporting import Reporter, one_line

ON_GPU = ("find", "propagate", "refine", "train")


def attempt(job: Job, threads: int, device: str | None) -> JobResult:
    """On a worker. It writes the receipts itself, so they are there even if the command has been killed."""
    reporter = Reporter(silent=True)
    try:
        import dask

        from .commands import run

        for output in job.outputs:
            output.parent.mkdir(parents=True, exist_ok=True)
        with dask.config.set(scheduler="synchronous"):  # or a reader would send its chunks to the busy cluster
            run(job, reporter, threads, device)
    except Exception as error:
        return JobResult(one_line(error), failed=True)
    return JobResult(" ".join(reporter.notes))


def run_batch(
    jobs: Sequence[Job],
    refused: Sequence[tuple[str, str]],
    scheduler: str | None,
    workers: int | None,
    threads: int | None,
) -> int:
    """The exit code."""
    start, stamped = time.monotonic(), cache(stamp)

    def hashed(job: Job) -> Job:
        sources = [(one.position, [*one.files], [*map(stamped, one.paths)]) for one in job.sources]
        return replace(job, inputs_hash=hash_inputs(job.command, sorted(job.options.items()), sources))

    todo = [job for job in map(hashed, jobs) if not all(receipt.is_done() for receipt in job.receipts)]
    failures, ended, done = [f"{name}: {reason}" for name, reason in refused], 0, 0
    with Reporter() as reporter, closing(_run(todo, scheduler, workers, threads, reporter)) as outcomes:
        for failure in failures:
            reporter.say(f"Cannot run {failure}")
        try:
            for job, outcome in outcomes:
                reporter.say(f"{'Failed' if outcome.failed else 'Done'} {job}. {outcome.text}".strip())
                failures += [f"{job}: {outcome.text}"] * outcome.failed
                ended, done = ended + 1, done + (not outcome.failed)
        finally:
            counts = [f"{done} done", f"{len(jobs) - len(todo)} done before", f"{len(failures)} failed"]
            counts += [f"{len(todo) - ended} left for the same command to do"] * (ended < len(todo))
            reporter.say(f"{', '.join(counts)}, in {time.monotonic() - start:.0f} s.")
            for failure in failures:
                reporter.say(failure, sys.stderr)
    return int(bool(failures))


def _run(
    jobs: Sequence[Job], scheduler: str | None, workers: int | None, threads: int | None, reporter: Reporter
) -> Generator[tuple[Job, JobResult], None, None]:
    if not jobs:
        return
    from .cluster import connected, local_size, run_all, visible_gpus

    gpus = jobs[0].command in ON_GPU and jobs[0].options.get("device") in (None, "cuda")
    size = local_size(len(jobs), len(visible_gpus()) if gpus and not scheduler else 0, workers, threads)
    where = (
        f"the cluster at {scheduler}" if scheduler else f"this machine (workers: {size[0]}, threads each: {size[1]})"
    )
    reporter.say(f"Running {len(jobs)} on {where}.")
    progress = reporter.stage(jobs[0].command)
    with connected(scheduler, *size) as client:
        for count, ended in enumerate(run_all(client, attempt, jobs, threads=threads, gpus=gpus), 1):
            progress(count, len(jobs))
            yield ended
