import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import tifffile
from distributed import Client, LocalCluster, WorkerPlugin
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fixseg.cli import cluster, main
from napari_fixseg.cli.jobs import Job, JobResult, plan
from napari_fixseg.cli.parser import build

MEASURE = "measure movies/*.tif --labels keys/{name}.tif -o out/{name}.csv"


def local(workers, **options):
    loopback = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return LocalCluster(
        n_workers=workers, host="tcp://127.0.0.1", silence_logs=60, memory_limit=0, **loopback, **options
    )


def planned(line):
    return plan(vars(build().parse_args(shlex.split(line))))


@pytest.fixture
def add(tmp_path, monkeypatch, discs):
    """Writes movies and their keyframes, each pair different."""
    monkeypatch.chdir(tmp_path)
    for folder in ("movies", "keys"):
        Path(folder).mkdir()

    def add(*names):
        for shift, name in enumerate(names):
            tifffile.imwrite(f"movies/{name}.tif", np.roll(discs.movie(5), shift, 1))
            tifffile.imwrite(f"keys/{name}.tif", np.roll(discs.keyframe(5), shift, 1))

    return add


@pytest.fixture
def batch(capsys):
    """Runs a line on a cluster whose worker is in this process. Gives the exit code, the summary and the failures."""
    with local(1, processes=False, threads_per_worker=2) as started:

        def batch(line):
            code = main([*shlex.split(line), "--scheduler", started.scheduler_address])
            said = capsys.readouterr()
            return code, said.out.splitlines()[-1].partition(", in ")[0], said.err

        yield batch


def test_workers_are_killed_and_the_results_equal_a_serial_runs(add, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "TRIES", 2)  # each death costs the start of a worker
    add("a", "b", "deadly", "e")
    deaths = Path("deaths").absolute()
    deaths.mkdir()

    class Crashes(WorkerPlugin):
        """The worker dies at every go at one movie, and halfway through the first writing of another."""

        def setup(self, worker):
            from napari_fixseg.cli import commands, reporting

            def die():
                (deaths / str(os.getpid())).touch()
                psutil.Process().kill()

            def run(job, *arguments, run=commands.run):
                return die() if job.outputs[0].stem == "deadly" else run(job, *arguments)

            def stage(self, name, *_):
                def progress(done, total):
                    if name == "Saving b.tif" and done > total / 2 and not (deaths / "b").exists():
                        (deaths / "b").touch()
                        die()

                return progress

            commands.run, reporting.Reporter.stage = run, stage

    with local(2, threads_per_worker=1) as started, Client(started, set_as_default=False) as client:
        client.register_plugin(Crashes())
        line = "propagate movies/*.tif --labels keys/{name}.tif -o out/{name}.tif --scheduler"
        assert main([*line.split(), started.scheduler_address]) == 1
    said = capsys.readouterr()
    assert "3 done, 0 done before, 1 failed" in said.out
    assert "deadly.tif: Its worker died 2 times" in said.err
    assert len(list(deaths.glob("[0-9]*"))) == cluster.TRIES + 1
    assert not Path("out/deadly.tif").exists()
    for name in "abe":
        assert main(shlex.split(f"propagate movies/{name}.tif --labels keys/{name}.tif -o serial.tif --threads 1")) == 0
        assert tifffile.imread("serial.tif")[-1].max() == 3
        assert np.array_equal(tifffile.imread(f"out/{name}.tif"), tifffile.imread("serial.tif"))
        assert Path(f"out/{name}.tif.tracks.json").read_text() == Path("serial.tif.tracks.json").read_text()


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl+C to a process group")
def test_the_default_cluster_is_on_loopback_and_resumes_after_ctrl_c(add, batch):
    add(*range(40))
    Path("movies/0.tif").write_bytes((whole := Path("movies/0.tif").read_bytes())[:5000])
    command = [sys.executable, "-m", "napari_fixseg", *MEASURE.split(), "--workers", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            assert any(line.startswith("Done") for line in process.stdout)
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            sockets = [one for member in family for one in member.net_connections()]
        finally:
            os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert (process.returncode, len(err.splitlines())) == (130, 2), err  # the bad file, and the interruption
    assert "left for the same command" in out
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(family, timeout=10)[1])
    finished = len(list(Path("out/.fixseg-done").glob("*.json")))
    assert 0 < finished < 40
    Path("movies/0.tif").write_bytes(whole)
    assert batch(MEASURE) == (0, f"{40 - finished} done, {finished} done before, 0 failed", "")


def test_only_what_has_changed_is_run_again(add, batch, discs):
    add("a", "b", "c")
    assert batch(MEASURE) == (0, "3 done, 0 done before, 0 failed", "")
    assert batch(MEASURE)[1] == "0 done, 3 done before, 0 failed"
    tifffile.imwrite("keys/a.tif", 2 * discs.keyframe(5))
    Path("out/b.csv").unlink()
    assert batch(MEASURE)[1] == "2 done, 1 done before, 0 failed"
    assert pd.read_csv("out/a.csv").label.tolist() == [2, 4, 6]
    assert batch(MEASURE + " --spacing 2")[1] == "3 done, 0 done before, 0 failed"


def test_find_runs_as_a_batch_that_ends_in_one_table(add, batch):
    add("a", "b")
    line = "find movies/*.tif --labels keys/{name}.tif -o out/{name}.fixseg"
    assert batch(line)[:2] == (0, "2 done, 0 done before, 0 failed")
    assert batch(line)[1] == "0 done, 2 done before, 0 failed"
    assert main(shlex.split("measure movies/*.tif --labels out/{name}.fixseg -o all.csv")) == 0
    assert pd.read_csv("all.csv").groupby("file").size().to_dict() == {"a.tif": 15, "b.tif": 15}


def test_an_edited_result_is_never_replaced(add, batch):
    add("a")
    batch(MEASURE)
    assert batch(MEASURE + " --spacing 0")[0] == 1
    Path("out/a.csv").write_text("corrected")
    code, _, failures = batch(MEASURE + " --spacing 2")
    assert (code, Path("out/a.csv").read_text()) == (1, "corrected")
    assert "has been edited" in failures


def test_a_batch_keeps_the_files_that_it_did_not_write(add, batch):
    add("mine", "single", "z")
    Path("out").mkdir()
    Path("out/mine.csv").write_text("typed in")
    assert main(shlex.split("measure movies/single.tif --labels keys/single.tif --spacing 3 -o out/single.csv")) == 0
    before = {path: path.read_bytes() for path in Path("out").glob("*.csv")}
    code, summary, failures = batch(MEASURE)
    assert (code, summary, failures.count("--overwrite")) == (1, "1 done, 0 done before, 2 failed", 2)
    assert {path: path.read_bytes() for path in before} == before
    assert batch(MEASURE + " --overwrite")[:2] == (0, "2 done, 1 done before, 0 failed")


@pytest.mark.parametrize("edited", [False, True])
def test_a_receipt_of_version_1_tells_a_result_from_an_edited_one(add, batch, edited):
    add("cell")
    shutil.copytree(Path(__file__).parent / "data/version1", "out")
    if edited:
        tifffile.imwrite("out/cell.tif", 2 * tifffile.imread("out/cell.tif"))
    assert batch("propagate movies/*.tif --labels keys/{name}.tif -o out/{name}.tif")[0] == edited
    assert len(tifffile.imread("out/cell.tif")) == (8 if edited else 5)


def test_bad_files_do_not_stop_the_rest_and_are_tried_again(add, batch):
    add("a", "broken", "lonely", "z")
    Path("movies/broken.tif").write_text("no image")
    Path("keys/lonely.tif").unlink()
    code, summary, failures = batch(MEASURE)
    assert (code, summary) == (1, "2 done, 0 done before, 2 failed")
    lonely, broken = failures.splitlines()
    assert "There is no file" in lonely
    assert "Cannot read" in broken
    add("broken", "lonely")
    assert batch(MEASURE) == (0, "2 done, 2 done before, 0 failed", "")


@pytest.mark.parametrize("scheme", ["tcp", "typo"])
def test_a_scheduler_that_is_not_there_gets_one_line(add, monkeypatch, capfd, scheme):
    add("a")
    monkeypatch.setattr(cluster, "REACH", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert main([*MEASURE.split(), "--scheduler", f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"]) == 1
    (said,) = capfd.readouterr().err.splitlines()
    assert "Cannot reach the scheduler" in said


def test_the_positions_of_one_file_pair_with_those_of_their_labels(add, batch, discs):
    for path, data in (("plate.ome.tif", discs.movie(5)), ("masks.ome.tif", discs.keyframe(5))):
        with tifffile.TiffWriter(path) as file:
            for number, name in enumerate(("A/1", "B/2"), 1):
                file.write(data * number, metadata={"axes": "TYX", "Name": name})
    assert batch("measure plate.ome.tif --labels masks.ome.tif -o out/{name}/{position}.csv")[0] == 0
    assert [pd.read_csv(f"out/plate/{well}.csv").label.tolist() for well in ("A_1", "B_2")] == [[1, 2, 3], [2, 4, 6]]
    add("a")
    with pytest.raises(ValueError, match=r"Put \{position} in --labels"):
        planned("measure plate.ome.tif --labels keys/a.tif -o out/{position}.csv")
    with pytest.raises(ValueError, match=r"Put \{position} in -o"):
        planned("refine plate.ome.tif --labels keys/{position}.tif -o out/{name}.tif")
    assert batch("measure plate.ome.tif --labels none.tif -o out/{position}.csv")[1].endswith("2 failed")
    assert "2 positions" in batch("measure plate.ome.tif --labels masks.ome.tif -o out/{name}.csv")[2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("movies/*.tif --labels keys/a.tif -o out/{name}.tif", "cannot belong to both"),
        ("movies/a.tif keys/a.tif --labels {folder}.tif -o out/{name}.tif", "would be saved as"),
        ("movies/a.tif keys/A.png --labels {folder}.tif -o out/{name}.tif", "would be saved as"),
        ("movies/*.tif --labels keys/{name}.tif -o keys/{name}.tif", "is an input"),
        ("movies/a.tif movies/aa.tif --labels keys/{name}.tif -o movies/a{name}.tif", "is an input"),
        ("movies/*.tif --labels keys/{stem}.tif -o out/{name}.tif", "Put {name} or {folder} in --labels"),
    ],
)
def test_a_mismatch_or_a_clash_refuses_the_whole_batch(add, line, cause):
    add("a", "b")
    with pytest.raises(ValueError, match=cause):
        planned(f"propagate {line}")


def test_names_are_taken_as_text(add):
    add("{folder} [1] 0.5 µM.ome")
    Path("keys/{folder} [1] 0.5 µM.ome.tif").rename("keys/{folder} [1] 0.5 µM.tif")
    (job,), refused = planned("measure 'movies/{folder} [1] 0.5 µM.ome.tif' --labels keys/{name}.tif -o {name}.csv")
    assert (job.outputs[0].name, refused) == ("{folder} [1] 0.5 µM.csv", [])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 8)), min_size=1, max_size=4), st.randoms())
def test_gpus_are_shared_evenly_whatever_the_order_of_arrival(nodes, random):
    arrivals = [[f"{node}-{i}" for i in range(gpus)] for node, (gpus, n) in enumerate(nodes) for _ in range(n)]
    random.shuffle(arrivals)
    taken = []
    for visible in arrivals:
        taken.append(visible[cluster.free_gpu(visible, taken)])
    for visible in arrivals:
        assert np.ptp([taken.count(gpu) for gpu in visible]) <= 1


def test_each_worker_keeps_one_gpu_and_runs_one_job_at_a_time(monkeypatch):
    def work(job, threads, device):
        import time

        from distributed import get_worker

        time.sleep(0.1)
        return JobResult((get_worker().address, device, threads, get_worker().state.executing_count))

    monkeypatch.setattr(cluster, "visible_gpus", lambda: ["first", "second"])
    jobs = [Job("propagate", (), (), {}) for _ in range(8)]
    with local(2, processes=False, threads_per_worker=3) as started, Client(started, set_as_default=False) as client:
        seen = {outcome.text for _, outcome in cluster.run_all(client, work, jobs, threads=None, gpus=True)}
    assert sorted(one[1:] for one in seen) == [("cuda:0", 3, 1), ("cuda:1", 3, 1)]


@pytest.mark.parametrize(
    ("jobs", "gpus", "workers", "threads", "size"),
    [(99, 0, None, None, (16, 1)), (2, 0, None, None, (2, 8)), (99, 4, None, None, (4, 4)), (99, 0, None, 8, (2, 8))],
)
def test_workers_and_threads_fill_the_cores(monkeypatch, jobs, gpus, workers, threads, size):
    monkeypatch.setattr(cluster, "CPU_COUNT", 16)
    monkeypatch.setattr(cluster, "WORKER_MEMORY", 1)
    assert cluster.local_size(jobs, gpus, workers, threads) == size
