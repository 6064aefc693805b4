"""Speed and memory in a real napari window, on generated pictures. Needs a display.

viewer.py clicks    one click through the function, the layer function and the widget
viewer.py crowd     a Live click among 10 clicked objects and among 10,000, on the same image
viewer.py slide     the same on a lazy 30,000² slide against a 512² array, and the memory that it adds
viewer.py stalls    the longest pause of the event loop during each job, beside what napari's own actions take
viewer.py memory    memory over 2,000 clicks of the mouse on the canvas
viewer.py movies    memory over Propagate and Refine on lazy movies
viewer.py start     napari's start-up with and without the plugin
"""

from __future__ import annotations

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import napari
import numpy as np
import psutil
import zarr
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QWidget
from speed import cells, median_ms
from vispy.app.base import BaseCanvasBackend

import napari_fixseg as fs
from napari_fixseg import layers
from napari_fixseg.document.editing import use_labels
from napari_fixseg.document.segmentation import Origin, Record, shifted
from napari_fixseg.features.masks import CroppedMask, masks_of
from napari_fixseg.layers.session import view_of
from napari_fixseg.widgets import loading

SLIDE, TILE, REPEATS, FRAMES = 30_000, 512, 15, 40
LENGTHS = 100, 400  # frames of the lazy movies


def megabytes() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def spin(until: Callable[[], object] | float, first: Callable[[], object] = lambda: None) -> np.ndarray:
    """Do something, then run the event loop for some seconds or until something holds.

    Returns its longest pause in milliseconds, by the clock and by the main thread's own processor time.
    """
    loop, timer, ticks = QEventLoop(), QTimer(), [(time.perf_counter(), time.thread_time())]

    def tick() -> None:
        ticks.append((time.perf_counter(), time.thread_time()))
        if until() if callable(until) else ticks[-1][0] - ticks[0][0] > until:
            loop.quit()

    first()
    ticks.append((time.perf_counter(), time.thread_time()))
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start(1)
    loop.exec()
    return 1e3 * np.diff(ticks, axis=0).max(0)


def dock(viewer: napari.Viewer, name: str) -> Any:
    widget = viewer.window.add_plugin_dock_widget("napari-fixseg", name)[1]
    widget.session.live = False  # but where a part switches it on
    return widget


def press(widget: Any, button: Any) -> np.ndarray:
    """Click, and wait for the job. Returns the longest pause."""
    return spin(lambda: not widget.runner.busy, button.click)


def until_written(widget: Any, action: Callable[[], object], labels: Any, at: tuple[int, ...]) -> float:
    """Milliseconds until there is an object at a pixel, and its layers are up to date. Drawing them is not counted."""
    ended: list[float] = []

    def note(_changes: object) -> None:
        if labels is None or (labels.data[0] if labels.multiscale else labels.data)[at]:
            ended.append(time.perf_counter())

    (listeners := widget.view.document.history.listeners).append(note)
    start = time.perf_counter()
    spin(lambda: ended and not widget.runner.busy, action)
    listeners.remove(note)
    return 1e3 * (ended[-1] - start)


def three_ways(data: Any, centres: np.ndarray, **options: Any) -> dict[str, float]:
    """The median time of a click, each on a new object, with the view on it at full resolution."""
    viewer, times = napari.Viewer(), dict[str, float]()
    image, points = viewer.add_image(data, contrast_limits=(0, 255), **options), iter(centres)
    spin(0.5)
    before, widget = megabytes(), dock(viewer, "Segment")
    finest = data[0] if isinstance(data, list) else data

    def click(way: str) -> float:
        point = next(points)
        if way == "function":
            return median_ms(partial(fs.segment, finest, [point]), 1)
        widget.points.add(point)
        viewer.scene.camera.center, viewer.scene.camera.zoom = point, 1
        spin(0.1)
        if way == "widget":
            return until_written(widget, widget.segment_button.click, widget.labels.value, tuple(point.astype(int)))
        return median_ms(partial(layers.segment, image, widget.points, widget.labels.value), 1)

    click("widget")
    for way in ("function", "layers.segment", "widget"):
        times[way] = float(np.median([click(way) for _ in range(REPEATS)]))
    label = widget.labels.value.data[0] if widget.labels.value.multiscale else widget.labels.value.data
    assert all(label[tuple(point)] for point in widget.points.data.astype(int))
    times["MB added"] = megabytes() - before
    viewer.close()
    return times


def show(name: str, figures: dict[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{way} {value:.0f}" for way, value in figures.items()), flush=True)


def warm_up() -> None:
    """So that neither the time nor the memory of loading the networks counts toward a click."""
    image, _, centres = cells(TILE, 49)
    fs.segment(image, centres[:1])


def clicks() -> None:
    warm_up()
    for side in (512, 4096):
        image, _, centres = cells(side, (side // 72) ** 2)
        show(f"{side}², ms", three_ways(image, np.random.default_rng(0).permutation(centres)))


def crowd() -> None:
    """From the click until its outline is in the layer. Every other object has a point and a record of its own."""
    warm_up()
    tile, truth, centres = cells(TILE, 49)
    image, grid = np.tile(tile, (15, 15)), TILE * np.indices((15, 15)).reshape(2, -1, 1).T.reshape(-1, 1, 2)
    masks, order = list(masks_of(truth).values()), np.random.default_rng(0).permutation(49 * 15**2)
    centres = (grid + centres).reshape(-1, 2)[order]
    for count in (10, 10_000):
        viewer, times = napari.Viewer(), []
        view = view_of(layer := viewer.add_image(image))
        own, records = view.document.new_labels(), {}
        for label, which in enumerate(order[:count], 1):
            mask = CroppedMask(shifted(masks[which % 49].box, grid[which // 49, 0]), masks[which % 49].mask)
            own.data[mask.box][mask.mask], records[label] = label, Record(Origin.USER).showing(mask)
        own.records[()], own.scanned = records, count
        use_labels(view.document, own)
        labels = view.layer_of(own)
        layers.fixations(layer, centres[:count], list(records))
        widget = dock(viewer, "Segment")
        widget.session.live = True
        spin(1)
        for point in centres[-REPEATS:]:
            viewer.scene.camera.center, viewer.scene.camera.zoom = point, 1
            spin(0.3)
            times.append(until_written(widget, partial(widget.click, point), labels, tuple(point.astype(int))))
        print(f"among {count:,} objects: {np.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})", flush=True)
        viewer.close()


def slide() -> None:
    """Only the chunks round the clicks are on disk, so that the slide is quick to write."""
    warm_up()
    tile, _, centres = cells(TILE, 49)
    tile, rng = tile.clip(0, 255).astype(np.uint8), np.random.default_rng(0)
    show("512² array, ms", small := three_ways(tile, centres))
    with tempfile.TemporaryDirectory() as folder:
        levels = [
            zarr.zeros((SLIDE >> k,) * 2, chunks=(TILE, TILE), dtype="u1", store=f"{folder}/{k}") for k in range(6)
        ]
        corners = TILE * rng.permutation(list(product(range(2, SLIDE // TILE - 2, 4), repeat=2)))[: len(centres)]
        for top, left in corners:
            levels[0][top - 2 * TILE : top + 3 * TILE, left - 2 * TILE : left + 3 * TILE] = np.tile(tile, (5, 5))
        kinds = {"zarr": levels, "dask": [da.from_zarr(level) for level in levels], "single-scale zarr": levels[0]}
        for name, data in kinds.items():
            # napari itself reads all of a single-scale image to draw it, so that one stays hidden.
            times = three_ways(data, corners + centres, visible=isinstance(data, list))
            show(f"30,000² {name}, ms", times)
            print("    against 512²:", ", ".join(f"{times[way] / small[way]:.1f} times" for way in list(small)[:3]))


def lazy_movie(count: int) -> Any:
    def frame(block_id: tuple[int, ...]) -> np.ndarray:
        return cells(256, 3, block_id[0])[0][None]

    return da.map_blocks(frame, chunks=((1,) * count, 256, 256), dtype=np.uint16, meta=np.empty((0, 0, 0), np.uint16))


def pauses() -> Iterator[tuple[str, np.ndarray]]:
    viewer = napari.Viewer()
    image, _, centres = cells(2048, 500)
    viewer.add_image(image)
    spin(1)
    yield "opening Segment", spin(0.5, partial(dock, viewer, "Segment"))
    segment = dock(viewer, "Segment")
    yield "loading the networks", spin(loading.in_background(loading.load_networks).done)
    for name, some in (("the first click, which adds a layer", 1), ("the next click", 2), ("500 points", 500)):
        segment.points.add(centres[len(segment.points.data) : some])
        spin(0.5)
        yield name, press(segment, segment.segment_button)
    for name in ("Time-lapse", "Measure", "Teach"):
        yield f"opening {name}", spin(0.5, partial(dock, viewer, name))
    yield "loading the optimiser", spin(loading.in_background(loading.load_optimiser).done)
    measure, teach = dock(viewer, "Measure"), dock(viewer, "Teach")
    yield "Measure", press(measure, measure.measure_button)
    teach.seconds.setValue(5)
    yield "Teach", press(teach, teach.teach_button)
    viewer.close()
    viewer = napari.Viewer()
    viewer.add_image(np.stack([cells(512, 16, frame)[0] for frame in range(FRAMES)]))
    given = np.zeros((FRAMES, 512, 512), np.int32)
    given[0] = cells(512, 16)[1]
    viewer.add_labels(given)
    timelapse = dock(viewer, "Time-lapse")
    viewer.dims.set_point(0, 0)
    spin(0.5)
    yield f"Propagate, 16 objects on {FRAMES} frames, which adds a layer", press(timelapse, timelapse.propagate_button)
    assert given[-1].any()
    viewer.layers[1].paint((FRAMES - 1, 5, 5), 1)
    yield "Propagate again, after a stroke", press(timelapse, timelapse.propagate_button)
    yield "Refine, which adds a layer", press(timelapse, timelapse.refine_button)
    yield "napari alone: drawing the view", spin(0.5, partial(setattr, viewer.scene.camera, "zoom", 0.9))
    yield "napari alone: adding a Points layer", spin(0.5, viewer.add_points)
    yield "napari alone: adding a Labels layer", spin(0.5, partial(viewer.add_labels, np.zeros_like(given)))
    yield "napari alone: removing it", spin(0.5, viewer.layers.pop)
    yield "Python alone: a full collection of garbage", spin(0.01, gc.collect)
    viewer.close()


def stalls() -> None:
    for name, (clock, processor) in pauses():
        print(f"{name}: {clock:.0f} ms, and {processor:.0f} ms of the main thread's processor time", flush=True)


def memory(count: int = 2000) -> None:
    """With Live, on each object in turn. After each round the points go, and with them all objects but the last."""
    viewer = napari.Viewer()
    viewer.window.resize(900, 500)  # drawing in software would be most of the time
    image, _, centres = cells(256, 9)
    viewer.add_image(image)
    widget = dock(viewer, "Segment")
    widget.session.live = True
    spin(0.5)
    viewer.fit_to_view()
    canvas = next(one for one in widget.window().findChildren(QWidget) if isinstance(one, BaseCanvasBackend))

    def outlined(at: tuple[int, ...], deadline: float) -> bool:
        assert time.perf_counter() < deadline, widget.runner.status.text()
        return not widget.runner.busy and widget.labels.value is not None and bool(widget.labels.value.data[at])

    camera, start = viewer.scene.camera, time.perf_counter()
    for click in range(1, count + 1):
        if len(widget.points.data) == len(centres) - 1:
            widget.points.remove(range(len(centres) - 2))
        centre = centres[click % len(centres)]
        down, right = np.rint((centre - camera.center[1:]) * camera.zoom).astype(int).tolist()
        QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center() + QPoint(right, down))
        spin(partial(outlined, tuple(centre.astype(int)), time.perf_counter() + 60))
        if click % (count // 8) == 0:
            print(f"after {click} clicks: {megabytes():.0f} MB, {time.perf_counter() - start:.0f} s", flush=True)
    viewer.close()


def movies() -> None:
    warm_up()
    for frames in LENGTHS:
        viewer = napari.Viewer()
        movie = viewer.add_image(lazy_movie(frames), contrast_limits=(0, 255))
        labels = layers.segment(movie, viewer.add_points([[0, *centre] for centre in cells(256, 3)[2]]))
        for job in (layers.propagate, layers.refine):
            before = megabytes()
            seconds = median_ms(partial(job, movie, labels), 1) / 1e3
            print(f"{job.__name__}, {frames} lazy frames: {seconds:.1f} s, {megabytes() - before:.0f} MB added")
        assert labels.data[frames - 1].any()
        viewer.close()


START = """
import sys, time
start = time.perf_counter()
import napari, npe2
from napari.settings import get_settings
get_settings(sys.argv[2]).plugins.disabled_plugins = {"napari-fixseg"} if sys.argv[1] == "without" else set()
napari.Viewer()
assert npe2.PluginManager.instance().is_disabled("napari-fixseg") == (sys.argv[1] == "without")
print(time.perf_counter() - start, sum(name.startswith(("napari_fixseg", "torch")) for name in sys.modules))
"""


def start() -> None:
    runs: dict[str, list[Any]] = {"with": [], "without": []}
    with tempfile.TemporaryDirectory() as folder:
        for _, way in product(range(5), runs):
            command = [sys.executable, "-c", START, way, f"{folder}/{way}.yaml"]
            runs[way].append(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    for way, found in runs.items():
        seconds, modules = np.array(found, float).T
        print(f"{way} the plugin: {np.median(seconds):.2f} s ({seconds.min():.2f} to {seconds.max():.2f});", end=" ")
        print(f"{modules.max():.0f} modules of ours or of torch loaded")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clicks, crowd, slide, stalls, memory, movies, start)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FIXSEG_RECOVERY"] = scratch
        parts[parser.parse_args().part]()
