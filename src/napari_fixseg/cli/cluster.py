"""Running jobs on dask.distributed.

Each job is sent to one idle worker by its address. Left to itself the scheduler would queue several on a worker, so
they would share its GPU, and all be blamed when one of them kills it.
"""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster, Security
from distributed.comm.core import connect

from .jobs import Job, JobResult
from .reporting import INTERRUPTED

TRIES = 3  # a job that was running at this many deaths of a worker is given up
WORKER_MEMORY = 2**30  # bytes that a worker needs, with torch and a few large frames
POLL = 0.5  # seconds between looks at the cluster, while no job ends
REACH = 10  # seconds for a scheduler to answer
FETCH = 5  # seconds for a worker to hand over an answer
RESTART = 120  # seconds for a local worker to come back
LEAN = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # or each window's arrays are paged in anew
    "distributed.worker.profile.enabled": False,
}

Work = Callable[[Job, int, str | None], JobResult]  # given a job, threads and a device


def visible_gpus() -> list[str]:
    """The UUIDs of this process's GPUs, in torch's order. Indices would not do: SLURM numbers each job's from 0."""
    if not (shutil.which("nvidia-smi") or os.path.exists("/dev/nvidiactl")):
        return []  # without waiting for torch to load
    from ..nets.device import gpu_uuids

    return gpu_uuids()


def free_gpu(visible: Sequence[str], taken: Collection[str | None]) -> int:
    """The index of the GPU that the fewest other workers have."""
    users = Counter(taken)
    return min(range(len(visible)), key=lambda i: users[visible[i]])


def local_size(jobs: int, gpus: int, workers: int | None, threads: int | None) -> tuple[int, int]:
    """Workers, and the threads of each. Processes scale better than threads on windows as small as ours."""
    most = min(CPU_COUNT // (threads or 1), psutil.virtual_memory().available // WORKER_MEMORY)
    workers = max(1, min(jobs, workers or gpus or most))
    return workers, threads or max(1, CPU_COUNT // workers)


def dask_setup(worker: object) -> None:
    """dask calls this in each local worker. Ctrl+C reaches them too, and must end the job with no traceback."""
    signal.signal(signal.SIGINT, lambda *_: INTERRUPTED.set())
    logging.disable()  # a decoder's remarks on a bad file, which the summary reports in a line


def _local(workers: int, threads: int) -> LocalCluster:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LEAN))
        if threading.current_thread() is threading.main_thread():  # workers inherit this until `dask_setup`
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health check would take port 8787
            memory_limit=0,  # with a limit, one large movie would be killed while most of the memory is free
            silence_logs=logging.CRITICAL + 1,
            preload=[__name__],
        )


async def _knock(scheduler: str) -> None:
    """A Client that fails to connect can hang for a minute as it is collected, and prints a traceback."""
    try:
        (await connect(scheduler, REACH, **Security().get_connection_args("client"))).abort()
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach the scheduler {scheduler}: {error}") from error


@contextmanager
def connected(scheduler: str | None, workers: int, threads: int) -> Iterator[Client]:
    if scheduler:
        asyncio.run(_knock(scheduler))
    with (
        nullcontext(scheduler) if scheduler else _local(workers, threads) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@dataclass
class _Worker:
    future: Future[Any] | None = None  # of its job, or at first of its list of GPUs
    job: Job | None = None
    gpu: str | None = None
    device: str | None = None


def run_all(
    client: Client, work: Work, jobs: Sequence[Job], *, threads: int | None, gpus: bool
) -> Iterator[tuple[Job, JobResult]]:
    """Each job as it ends. Workers may come and go meanwhile."""
    waiting, deaths, workers = deque(jobs), Counter[Job](), dict[str, _Worker]()
    last_seen, told, ended = time.monotonic(), False, threading.Event()

    def submit(address: str, *call: Any) -> Future[Any]:
        future: Future[Any] = client.submit(*call, workers=[address], pure=False)
        future.add_done_callback(lambda _: ended.set())
        return future

    def unfinished() -> bool:
        return bool(waiting) or any(worker.job for worker in workers.values())

    while unfinished():
        if client.status != "running":
            raise ValueError("The scheduler has gone. The same command carries on from here.")
        present = client.nthreads()
        for address in present.keys() - workers.keys():
            workers[address] = _Worker(submit(address, visible_gpus) if gpus else None)
        for address, worker in list(workers.items()):
            future, job = worker.future, worker.job
            if address not in present or (future and future.cancelled()):
                del workers[address]
                if future:
                    future.cancel()
                if job:
                    deaths[job] += 1
                    if deaths[job] < TRIES:
                        waiting.append(job)
                    else:
                        yield job, JobResult(f"Its worker died {TRIES} times. It may need more memory.", True)
            elif future and future.status in ("finished", "error"):
                try:
                    answer = None if future.status == "error" else future.result(timeout=FETCH)
                except TimeoutError:  # the worker has died with it, which the next look will show
                    continue
                worker.future = worker.job = None
                if job:
                    yield (
                        job,
                        answer or JobResult(f"The worker {address} could not run it: {future.exception()!r}", True),
                    )
                elif answer:
                    index = free_gpu(answer, [other.gpu for other in workers.values()])
                    worker.gpu, worker.device = answer[index], f"cuda:{index}"
        for address, worker in workers.items():
            if waiting and not worker.future:
                worker.job = waiting.popleft()
                worker.future = submit(address, work, worker.job, threads or present[address], worker.device)
        if present:
            last_seen, told = time.monotonic(), False
        elif client.cluster and time.monotonic() - last_seen > RESTART:
            raise ValueError("No worker could be started again. The same command carries on from here.")
        elif not client.cluster and not told:
            print("Waiting for the cluster to have a worker.", file=sys.stderr)
            told = True
        if unfinished():
            ended.wait(POLL)
            ended.clear()
