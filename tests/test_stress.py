"""A seeded walk through a real viewer and the real widgets: nothing may raise, and no work may be lost.

Workers are held at each report of progress, and long writes take one step a turn, so most actions fall in mid-run.
FIXSEG_SEEDS=100-200 walks other seeds; pytest then prints the actions that led to a failure.
"""

import copy
import os
import random
import shutil
import threading
import time
from collections import Counter

import dask.array as da
import numpy as np
import pytest
from napari.layers import Labels, Layer
from qtpy.QtCore import QThreadPool
from qtpy.QtWidgets import QApplication
from test_document import state

from napari_fixseg.document import storage
from napari_fixseg.document.editing import Click
from napari_fixseg.document.recovery import Abandoned
from napari_fixseg.document.state import SavedFile
from napari_fixseg.layers.session import session_of
from napari_fixseg.widgets import dialogs, runner

FIRST, LAST = map(int, os.environ.get("FIXSEG_SEEDS", "1-2").split("-"))
ACTIONS, FRAMES, PATIENCE = 150, 5, 300  # the last in seconds
DOCKS = ("Segment", "Time-lapse", "Measure", "Files")
WEIGHTS = {
    **{"go_on": 24, "paint": 12, "click": 12, "segment": 6, "propagate": 6, "undo": 4, "change_frame": 4},
    **{"erase": 3, "redo": 3, "move_point": 3, "delete_point": 3, "live": 2, "save": 3, "choose_labels": 2},
    **{"find": 2, "slide": 1, "complete": 0.5, "refine": 1, "measure": 1, "doubt": 1, "cancel": 2, "rename": 1},
    **{"duplicate": 1, "hide": 1, "new_labels": 0.5, "delete_layer": 1, "close_dock": 1, "reopen": 0.5, "kill": 0.5},
}


class Gate:
    """Stands in for a job, and holds its worker once it has made as many reports as it was allowed."""

    def __init__(self, job):
        self.job, self.allowed, self.ended = job, 0, False
        self.still, self.resume = threading.Event(), threading.Semaphore(0)

    stale = property(lambda self: self.job.stale)

    def run(self, progress):
        def report(*values):
            progress(*values)
            self.hold()

        try:
            self.hold()
            self.job.run(report)
        finally:
            self.ended = True
            self.still.set()

    def hold(self):
        self.allowed -= 1
        if self.allowed < 0:
            self.still.set()
            self.resume.acquire()

    def allow(self, reports):
        assert self.still.wait(PATIENCE)
        if not self.ended:
            self.allowed = reports
            self.still.clear()
            self.resume.release()
            assert self.still.wait(PATIENCE)


class Walk:
    """`painted` has the pixels that the brush has put in each segmentation, as they stood after each action."""

    def __init__(self, viewer, dock, discs, seed, folder):
        self.viewer, self.dock, self.discs, self.random = viewer, dock, discs, random.Random(seed)
        self.session, self.folder, self.lazy = session_of(viewer), folder, seed % 3 == 2
        self.gates, self.seen, self.widgets, self.said = [], Counter(), {}, {}
        self.painted, self.before, self.after = {}, {}, {}
        self.first = {}  # each segmentation's pixels, and each document's points, when they were first seen

    view = property(lambda self: self.session.current)
    document = property(lambda self: self.session.current.document)
    busy = property(lambda self: self.session.window.busy)

    def begin(self):
        self.add_image()
        for name in DOCKS:
            self.widgets[name] = self.dock(name)
        self.turn()

    def add_image(self):
        movie = self.discs.movie(FRAMES)
        self.viewer.add_image(da.from_array(movie, (1, -1, -1)) if self.lazy else movie, name="cells")

    def step(self):
        name = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        self.seen["mid-run"] += bool(self.busy)
        print(name, "during", self.busy, end=": ")
        print(getattr(self, name)())
        self.turn()
        for kind, widget in self.widgets.items():
            if self.said.get(kind) != (text := widget.runner.status.text()):
                print("   ", kind, "says:", text)
            self.said[kind] = text

    def turn(self):
        """One turn of the event loop, once each worker is held or gone; then the checks."""
        deadline = time.monotonic() + PATIENCE
        for _ in range(3):
            self.give_up_contested()
            time.sleep(0.002)
            while QThreadPool.globalInstance().activeThreadCount() > sum(
                gate.still.is_set() and not gate.ended for gate in self.gates
            ):
                assert time.monotonic() < deadline
                time.sleep(0.002)
            QApplication.processEvents()
        self.first.setdefault(self.document, self.document.points)
        for labels in self.document.segmentations:
            if not labels.edited or self.document.file:
                self.first.setdefault(
                    labels, None if self.document.history.done and labels.edited else np.array(labels.data)
                )
            painted = self.painted.get(labels, 0)
            lost = (painted != 0) & (np.asarray(labels.data) != painted)
            assert not lost.any(), f"'{labels.name}' lost {np.unique(painted[lost])} at {np.argwhere(lost)[0]}"
            self.seen["painted"] += bool(np.any(painted))
            if (layer := self.view.layers.get(labels)) is not None:
                assert layer in self.viewer.layers
                assert layer.data is labels.data
                if layer.visible:  # what napari draws
                    assert np.array_equal(layer._slice.image.raw, labels.data[self.view.shown])
        if (points := self.points()) is not None:
            assert np.array_equal(points.data, self.document.points.coordinates)

    def finish(self):
        deadline = time.monotonic() + PATIENCE
        self.turn()
        while self.busy:
            assert time.monotonic() < deadline
            for gate in self.gates:
                gate.allow(10**9)
            self.turn()

    def give_up(self, labels, frame, label):
        for painted in (self.painted, *self.before.values(), *self.after.values()):
            if labels in painted:
                painted[labels][frame][painted[labels][frame] == label] = 0

    def give_up_contested(self):
        """A background point on a label, or the points of two objects, ask for it to be cut afresh."""
        if self.view is None:
            return
        at, ids = np.rint(self.document.points.coordinates).astype(int), self.document.points.ids
        for labels in self.document.segmentations:
            under = np.asarray(labels.data)[tuple(at.T)]
            for frame, label in {*zip(at[:, 0], under, strict=True)}:
                own = set(ids[(at[:, 0] == frame) & (under == label)])
                if label and (0 in own or len(own) > 1 or (label in ids[at[:, 0] == frame] and own != {label})):
                    self.give_up(labels, frame, label)

    def layers(self):
        return [one for one in self.viewer.layers if self.view.segmentation_of(one)]

    def target(self):
        """Mostly the layer that Segment writes to."""
        chosen, layers = self.widgets["Segment"].labels.value, self.layers()
        return chosen if chosen in layers and self.random.random() < 0.85 else layers and self.random.choice(layers)

    def points(self):
        return self.widgets["Segment"].points

    def place(self, spread):
        frame, centre = self.viewer.dims.current_step[0], self.random.choice(self.discs.centres)
        return frame, *(int(at) + self.random.randint(-spread, spread) for at in centre)

    def press(self, dock, button):
        getattr(self.widgets[dock], button).click()

    def go_on(self):
        for gate in self.gates:
            gate.allow(self.random.choice([0, 2, 10**9, 10**9]))
        for _ in range(self.random.choice([1, 1, 5])):
            self.turn()

    def paint(self, label=None, layer=None):
        if layer := layer or self.target():
            labels, at = self.view.segmentation_of(layer), self.place(self.random.choice([3, 16]))
            ids = [int(one) for one in self.document.points.ids[-4:] if one > 0]
            label = self.random.choice([1, 2, 9, *ids]) if label is None else label
            layer.brush_size, earlier = self.random.choice([3, 7, 13, 23]), self.copy()
            last, dabbed = self.document.history.last, np.array(layer.data)
            with layer.block_history():
                layer.paint(at, label)
                dabbed = np.asarray(layer.data) != dabbed
            self.painted.setdefault(labels, np.zeros(dabbed.shape, int))[dabbed] = label
            if (action := self.document.history.last) is not last and action.name == "Paint":
                self.before[action], self.after[action] = earlier, self.copy()
            return layer.name, at, label, layer.brush_size

    def copy(self, painted=None):
        return {labels: own.copy() for labels, own in (self.painted if painted is None else painted).items()}

    def erase(self):
        return self.paint(0)

    def key(self, key):
        """As napari does it: the selected layer's own key wins."""
        active = self.viewer.layers.selection.active
        if isinstance(active, Labels) and "undo" in vars(active) and key != "Ctrl+S":
            getattr(active, "undo" if key == "Ctrl+Z" else "redo")()
        else:
            next(action for bound, action in self.viewer.keymap.items() if str(bound) == key)(self.viewer)

    def undo(self):
        self.document.history.settle()
        self.viewer.layers.selection.active, action = self.random.choice(self.viewer.layers), self.document.history.last
        self.key("Ctrl+Z")
        self.painted = self.copy(self.before.get(action))
        return action and action.name

    def redo(self):
        self.document.history.settle()
        action = next(reversed(self.document.history.undone), None)
        self.key("Ctrl+Shift+Z")
        self.painted = self.copy(self.after.get(action))
        return action and action.name

    def click(self):
        kind, widget = self.random.choices(list(Click), [5, 2, 1, 1])[0], self.widgets["Segment"]
        at = self.place(16 if kind is Click.BACKGROUND else 6)
        for labels in self.document.segmentations if kind is Click.REMOVE else ():
            self.document.history.settle()
            self.give_up(labels, at[0], labels.data[at])
        widget.kinds[kind if self.random.random() < 0.5 else Click.NEW].click()
        widget.runner.attempt(lambda: widget.click(at, None if kind is self.session.kind else kind))
        return kind, at

    def move_point(self):
        if (points := self.points()) is not None and len(data := points.data.copy()):
            data[which := self.random.randrange(len(data)), 1:] = self.place(6)[1:]
            points.data = data
            return which, data[which]

    def delete_point(self):
        if (points := self.points()) is not None and len(points.data):
            points.remove([which := self.random.randrange(len(points.data))])
            return which

    def live(self):
        self.press("Segment", "live")
        return self.session.live

    def segment(self):
        self.press("Segment", "segment_button")

    def find(self):
        self.widgets["Segment"].finder.all_frames.setChecked(self.random.random() < 0.3)
        self.widgets["Segment"].finder.find_button.click()

    def slide(self):
        self.widgets["Segment"].finder.slider.setValue(self.random.choice([0, 50, 100]))

    def complete(self):
        self.widgets["Segment"].finder.complete_button.click()

    def propagate(self):
        self.press("Time-lapse", "propagate_button")
        if (layer := self.widgets["Time-lapse"].labels.value) in self.layers():  # a stroke in the run's way
            self.turn()
            for gate in self.gates:
                gate.allow(0)
            return self.change_frame(), self.paint(layer=layer)

    def refine(self):
        self.press("Time-lapse", "refine_button")

    def doubt(self):
        self.press("Time-lapse", "doubt_button")

    def measure(self):
        self.press("Measure", "measure_button")

    def save(self):
        """The file must hold the work as it was when Save was pressed, whatever is done meanwhile."""
        if "FilesWidget" not in self.busy:
            path = self.folder / f"{len(self.gates)}.fixseg"
            self.document.file = SavedFile(path, (0, 0), None, ())  # so that no name is asked for
            self.key("Ctrl+S")
            self.saved = path, state(self.document)

    saved = None

    def reopen(self):
        self.finish()
        if self.saved and self.saved[0].exists():
            self.widgets["Files"].open(self.saved[0])
            self.finish()
            (labels, *rest), (saved_labels, *saved_rest) = state(self.document), self.saved[1]
            assert (labels[: len(saved_labels)], rest) == (saved_labels, saved_rest)  # other layers may lie on it too
            return self.saved[0].name

    def kill(self):
        """What a new napari would find on disk, were this one to end now."""
        self.finish()
        window = self.session.window
        for _ in range(2):
            window.keep()
            if window.keeping:
                window.keeping.result()
        if self.document.unsaved:
            folder = shutil.copytree(window.keepers[self.view].folder, self.folder / "left", dirs_exist_ok=True)
            assert state(Abandoned(folder, "", 0).recover(drawn=True)[0]) == state(self.document)

    def cancel(self):
        self.widgets[name := self.random.choice(DOCKS)].runner.cancel_button.click()
        return name

    def change_frame(self):
        self.viewer.dims.set_current_step(0, frame := self.random.randrange(FRAMES))
        return frame

    def new_labels(self):
        self.viewer.add_labels(np.zeros((FRAMES, *self.discs.shape), self.random.choice(["u1", "i4"])))

    def choose_labels(self):
        if layers := self.layers():
            layer = self.random.choice(layers)
            for widget in self.widgets.values():
                widget.labels.value = layer
            return layer.name

    def rename(self):
        layer = self.random.choice(self.viewer.layers)
        old, layer.name = layer.name, self.random.choice(["edges", "fixations", "cells", "<b>x"])
        return old, layer.name

    def hide(self):
        layer = self.random.choice([one for one in self.viewer.layers if one is not self.view.image])
        layer.visible = not layer.visible
        return layer.name

    def duplicate(self):
        """As the layer list's menu does it."""
        layer = self.random.choice([*self.layers(), *self.viewer.layers])
        self.viewer.add_layer(Layer.create(*copy.deepcopy(layer.as_layer_data_tuple())))
        return layer.name

    def delete_layer(self):
        view, layer = self.view, self.random.choice(self.viewer.layers)
        self.viewer.layers.remove(layer)
        if layer is view.image:
            self.session.window.update()
            if view.document.has_work:
                self.widgets["Segment"].image.value = layer
            else:
                self.add_image()
                self.session.select(self.viewer.layers[-1])
        return layer.name

    def close_dock(self):
        self.viewer.window.remove_dock_widget(self.widgets[name := self.random.choice(DOCKS)])
        self.turn()
        self.widgets[name] = self.dock(name)
        return name


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_random_walk(viewer, dock, discs, seed, monkeypatch, tmp_path):
    walk = Walk(viewer, dock, discs, seed, tmp_path)
    work, pool = runner.Runner._work, QThreadPool.globalInstance()

    def gated(self, job):
        walk.gates.append(gate := Gate(job))
        return work(self, gate)

    monkeypatch.setattr(runner.Runner, "_work", gated)
    monkeypatch.setattr(runner, "STRETCH", 0)
    monkeypatch.setattr(runner, "REPORT_EVERY", 0)
    monkeypatch.setattr(dialogs, "question", lambda *asked: pytest.fail(asked[2]))
    threads = pool.maxThreadCount()
    pool.setMaxThreadCount(2 * len(DOCKS))
    try:
        walk.begin()
        for _ in range(ACTIONS):
            walk.step()
        walk.kill()
    finally:
        monkeypatch.undo()
        for gate in walk.gates:
            gate.allow(10**9)
        pool.waitForDone(1000 * PATIENCE)
        pool.setMaxThreadCount(threads)
    assert walk.seen["mid-run"] > ACTIONS / 10
    assert walk.seen["painted"] > ACTIONS / 10

    document, history = walk.document, walk.document.history
    assert state(storage.open_project(storage.save(document, tmp_path / "end").path)[0]) == state(document)
    end, steps = state(document), len(history.done)
    for _ in range(steps):
        walk.key("Ctrl+Z")
    assert document.points.equals(walk.first[document])
    for labels in document.segmentations:
        first = walk.first.get(labels)
        assert np.array_equal(labels.data, 0 * np.asarray(labels.data) if first is None else first)
    for _ in range(steps):
        walk.key("Ctrl+Shift+Z")
    assert state(document) == end
