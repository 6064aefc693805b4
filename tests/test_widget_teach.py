"""The Teach widget."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog
from scipy import ndimage

import napari_fixseg as fs
from napari_fixseg import layers
from napari_fixseg.document.teaching import TeachJob
from napari_fixseg.nets import pspnet
from napari_fixseg.training import teach


@pytest.fixture
def widget(viewer, dock, discs):
    viewer.add_image(discs.image(), name="cells")
    viewer.add_labels(ndimage.grey_dilation(discs.labels(), 9), name="wide")  # a style that no model has by itself
    return dock("Teach")


@pytest.fixture
def answer(monkeypatch):
    """Sets what the file dialogs answer."""

    def answer(path):
        for name in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))

    return answer


def test_teach_cancel_save_go_back_and_load(viewer, widget, dock, discs, press, midway, answer, tmp_path, monkeypatch):
    def area():
        press(segment, segment.segment_button)
        return np.count_nonzero(segment.labels.value.data)

    segment = dock("Segment", live=False)
    segment.points.add(discs.centres[0])
    shipped = area()
    widget.labels.value = viewer.layers["wide"]
    assert not widget.back_button.isEnabled()
    widget.seconds.setValue(86400)  # the test counts steps, and not time
    monkeypatch.setattr(teach._Course, "clock", lambda course, _: (n / 400 for n in range(400) if not course.stopped))
    said = midway(widget, widget.teach_button, TeachJob, widget.runner.cancel_button.click, steps=40)
    assert "Segment, after one click" in said
    assert widget.plot.values
    assert not widget.plot.isHidden()
    assert widget.chooser.model.text() == "Model in use: taught on 3 objects."
    taught = area()
    assert taught > shipped

    answer(tmp_path / "missing" / "mine.safetensors")
    assert "Cannot save" in press(widget, widget.save_button)
    answer(tmp_path / "mine.safetensors")
    assert press(widget, widget.save_button) == "Saved as mine.safetensors."
    press(widget, widget.back_button)
    assert area() == shipped
    assert press(widget, widget.load_button) == "Loaded mine.safetensors."
    assert area() == taught


def test_teaching_on_every_segmented_image_ends_by_itself(viewer, widget, discs, press, monkeypatch):
    reports, finish = [], TeachJob.apply
    monkeypatch.setattr(TeachJob, "apply", lambda job: reports.append(job.model.report) or finish(job))
    layers.segment(viewer.add_image(discs.image(1)), viewer.add_points(discs.centres[:2]))
    widget.every.click()
    widget.seconds.setValue(1)
    assert press(widget, widget.teach_button).startswith("Overlap (IoU) on the taught objects")
    assert reports[0]["objects"] == 5
    assert widget.teach_button.isEnabled()


def test_a_damaged_file_and_empty_labels(viewer, widget, discs, press, answer, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(b"not a model")
    answer(tmp_path / "bad.safetensors")
    assert "damaged" in press(widget, widget.load_button)
    empty = viewer.add_labels(np.zeros(discs.shape, np.uint8))
    widget.chooser.refresh()
    widget.labels.value = empty
    assert "nothing to learn" in press(widget, widget.teach_button)
    assert widget.chooser.model.text() == "Model in use: the shipped one."


def test_a_new_paper_network_is_trained_and_then_used(viewer, widget, press, midway, monkeypatch):
    pytest.importorskip("transformers")
    asked, paper = [], fs.Model.paper

    def narrow(depth, model):
        asked.append(depth)
        return paper(depth, weights=False, model=model, width=8, branch=32, side=64, taps=[4] * 4, motion_taps=[4] * 4)

    monkeypatch.setattr(fs.Model, "paper", narrow)
    monkeypatch.setitem(pspnet.BLOCKS, 18, (1, 1, 1, 1))
    widget.network.value = 18
    widget.seconds.setValue(900)
    said = midway(widget, widget.teach_button, TeachJob, widget.runner.cancel_button.click, steps=1)
    assert "before the paper's network had learnt anything" in said
    assert widget.chooser.model.text() == "Model in use: the shipped one."

    monkeypatch.setattr(teach._Course, "clock", lambda *_: iter([0, 0.5]))
    monkeypatch.setattr(teach, "guided_scores", lambda net, _: np.array([0.6 if net.paper else 0.7]))
    assert press(widget, widget.teach_button).endswith("Time-lapse: 0.00 → 0.60\nThe shipped network scores 0.70.")
    assert widget.chooser.model.text() == "Model in use: the paper's network, taught on 3 objects."
    assert (asked, widget.network.value) == ([18, 18], None)


@pytest.mark.skipif(not find_spec("triton"), reason="needs torch's CUDA build for Linux")
def test_teaching_beside_an_open_window_survives_triton():
    script = """
import napari
from napari_fixseg import layers
from napari_fixseg.samples import nuclei_movie

viewer, (movie, truth) = napari.Viewer(), nuclei_movie()
layers.train(viewer.add_image(movie[0]), viewer.add_labels(truth[0]), seconds=1)
viewer.close()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
