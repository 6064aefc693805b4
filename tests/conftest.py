"""Fixtures for the tests of layers and widgets. Qt and napari load only when one is used."""

import threading

import numpy as np
import pytest

PATIENCE_MS = 300_000  # only a test that hangs waits this long


class Discs:
    """Three bright, noisy discs. In a movie they move one column a frame."""

    centres = np.array([[24.0, 24.0], [28.0, 80.0], [70.0, 50.0]])
    shape, radius = (96, 120), 12

    def mask(self, disc, frame=0):
        rows, cols = np.indices(self.shape)
        return np.hypot(rows - self.centres[disc, 0], cols - self.centres[disc, 1] - frame) < self.radius

    def labels(self, frame=0):
        return sum((disc + 1) * self.mask(disc, frame) for disc in range(3)).astype(np.int32)

    def picture(self, mask, seed=0):
        return (40 + 140 * mask + np.random.default_rng(seed).normal(0, 5, mask.shape)).astype(np.uint8)

    def image(self, frame=0):
        return self.picture(self.labels(frame) > 0, frame)

    def movie(self, frames=6):
        return np.stack([self.image(frame) for frame in range(frames)])

    def keyframe(self, frames=6, frame=0):
        labels = np.zeros((frames, *self.shape), np.int32)
        labels[frame] = self.labels(frame)
        return labels

    def fits(self, mask, disc, frame=0):
        truth = self.mask(disc, frame)
        return (mask & truth).sum() / (mask | truth).sum() > 0.75

    def ids(self, labels, frame=0):
        """The label that outlines each disc: 0 if there is none, and -1 if it fits badly."""
        labels = np.asarray(labels)
        found = [int(labels[int(row), int(col) + frame]) for row, col in self.centres]
        return [
            label if not label or self.fits(labels == label, disc, frame) else -1 for disc, label in enumerate(found)
        ]


class Watched:
    """A lazy array that counts the pixels read from it."""

    def __init__(self, data):
        self._data, self.read = data, 0
        self.shape, self.dtype, self.ndim, self.size = data.shape, data.dtype, data.ndim, data.size

    def __getitem__(self, index):
        block = np.asarray(self._data[index])
        self.read += block.size
        return block


@pytest.fixture
def discs():
    return Discs()


@pytest.fixture
def watched():
    return Watched


@pytest.fixture
def headless():
    """A viewer without a window."""
    from napari.components import ViewerModel

    return ViewerModel()


@pytest.fixture
def viewer(make_napari_viewer):
    return make_napari_viewer()


@pytest.fixture
def dock(viewer):
    """Opens a widget through the manifest. Live can be switched off, for the tests of the Segment button."""

    def dock(name, live=True):
        widget = viewer.window.add_plugin_dock_widget("napari-fixseg", name)[1]
        if not live:
            widget.live.click()
        return widget

    return dock


@pytest.fixture
def new_labels():
    """Adds empty labels to an image, as the plugin makes them."""
    from napari_fixseg.layers.session import view_of

    return lambda image: view_of(image).layer_of(view_of(image).document.new_labels())


@pytest.fixture
def settle(qtbot):
    """Waits for a widget's runs, those that follow from them included, and gives what it then says."""

    def settle(widget):
        qtbot.wait(10)
        while widget.runner.busy:
            qtbot.waitUntil(lambda: not widget.runner.busy, timeout=PATIENCE_MS)
            qtbot.wait(10)
        return widget.runner.status.text()

    return settle


@pytest.fixture
def press(qtbot, settle):
    """Clicks a widget's button, and settles."""

    def press(widget, button):
        qtbot.wait(10)
        assert button.isEnabled()
        button.click()
        return settle(widget)

    return press


@pytest.fixture
def midway(qtbot, monkeypatch, settle):
    """Clicks a button, does something once the job has reported `steps` times, and settles."""

    def midway(widget, button, job_class, action, steps=1):
        reached, resume, run, count = threading.Event(), threading.Event(), job_class.run, iter(range(1, 10**9))

        def held(job, progress):
            def report(*values):
                if next(count) == steps:
                    progress(*values)
                    reached.set()
                    resume.wait()
                progress(*values)

            run(job, report)

        qtbot.wait(10)
        with monkeypatch.context() as patch:
            patch.setattr(job_class, "run", held)
            button.click()
            try:
                qtbot.waitUntil(lambda: reached.is_set() or not widget.runner.busy, timeout=PATIENCE_MS)
                assert reached.is_set(), widget.runner.status.text()
                qtbot.wait(10)
                action()
            finally:
                resume.set()
            return settle(widget)

    return midway


@pytest.fixture(autouse=True)
def recovery_folder(tmp_path_factory, monkeypatch):
    """Not the user's own."""
    monkeypatch.setenv("FIXSEG_RECOVERY", str(tmp_path_factory.mktemp("recovery")))
