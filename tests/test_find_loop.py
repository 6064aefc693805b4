"""Click a few, find the rest, correct them, teach, and go through a folder: in the document and in the viewer."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtWidgets import QFileDialog
from test_document import document_on, outline, state
from test_jobs import CONTROL, RIGHT, User

from napari_fixseg import Stop, layers
from napari_fixseg.document import storage
from napari_fixseg.document.editing import Click, click, paint
from napari_fixseg.document.finding import FindJob, count_finds, mark_complete, set_threshold
from napari_fixseg.document.segmentation import Origin
from napari_fixseg.document.segmenting import SegmentJob
from napari_fixseg.document.stacks import PropagateJob, tracks
from napari_fixseg.document.teaching import TeachJob
from napari_fixseg.features.masks import masks_of
from napari_fixseg.finding import search
from napari_fixseg.timelapse import training

CENTRES = 24 + 40 * np.indices((3, 4)).reshape(2, -1).T
DISTANCES = np.hypot(*(np.indices((128, 168))[..., None] - CENTRES.T[:, None, None]))
TRUTH = np.where(DISTANCES.min(-1) < 11, DISTANCES.argmin(-1) + 1, 0).astype(np.int32)


@pytest.fixture
def plate(discs):
    return discs.picture(TRUTH > 0)


@pytest.fixture
def finder(monkeypatch):
    """In place of the network: disc n has confidence 1.05 - n / 16, and discs 3 and 4 are found as one.

    Gives the keywords of each search.
    """
    calls = []

    def fake(image, examples=(), rejected=(), *, taken, progress, **others):
        calls.append({"examples": examples, "rejected": rejected, **others})
        progress(0, 1)
        for label, mask in masks_of(np.where(TRUTH == 4, 3, TRUTH)).items():
            if not taken.read(*mask.box)[0][mask.mask].any():
                yield search.Find(mask, 1.05 - label / 16)

    monkeypatch.setattr(search, "search", fake)
    monkeypatch.setattr(search, "describe", lambda image, examples, **_: f"like {len(examples)}")
    return calls


def found(labels, *frame):
    return np.asarray(labels.data[frame])[tuple(CENTRES.T)].tolist()


@pytest.fixture
def document(plate, finder):
    document = document_on(plate, "YX")
    FindJob(document, outline(document, CENTRES[0]))()
    return document


def test_the_threshold_shows_and_hides_finds_as_one_action(document):
    labels, before = document.labels, state(document)
    assert found(labels) == [1, 2, 3, 3, 4, 5, 6, 7, 0, 0, 0, 0]
    set_threshold(document, 0)
    assert found(labels)[8:] == [8, 9, 10, 11]
    set_threshold(document, 0.9)
    assert (found(labels), count_finds(labels, ())) == ([1, 2] + [0] * 10, (1, 9))
    document.history.undo()
    assert state(document) == before


def test_one_click_removes_adds_splits_or_trims_and_the_next_search_keeps_it_all(document, finder, tmp_path):
    labels = document.labels
    click(document, CENTRES[1], Click.REMOVE)
    for at, kind in ((CENTRES[11], Click.NEW), (CENTRES[3], Click.NEW), (CENTRES[4] + (0, 8), Click.BACKGROUND)):
        click(document, at, kind)
        SegmentJob(document)()
    paint(document, labels, np.mgrid[60:66, 50:56], 5)
    assert found(labels) == [1, 0, 3, 13, 4, 5, 6, 7, 0, 0, 0, 12]
    assert labels.data[tuple(CENTRES[4] + (0, 8))] == 0
    own = labels.users_masks(())
    assert sorted(own) == [1, 3, 4, 5, 12, 13]

    document = storage.open_project(storage.save(document, tmp_path / "work").path)[0]
    labels = FindJob(document)().labels
    assert (len(finder[-1]["examples"]), len(finder[-1]["rejected"])) == (6, 1)
    assert found(labels) == [1, 0, 3, 13, 4, 5, 6, 7, 0, 0, 0, 12]
    assert {k: one.checksum for k, one in labels.users_masks(()).items()} == {k: one.checksum for k, one in own.items()}


def test_teaching_takes_finds_only_once_they_are_marked_complete(document, monkeypatch):
    def train(images, masks, complete, **_):
        return [
            (image.shape, len(np.unique(mask[:])) - 1, whole)
            for image, mask, whole in zip(images, masks, complete, strict=True)
        ]

    def taught():
        (job := TeachJob([(document, document.labels)])).run()
        return job.model

    monkeypatch.setattr(training, "train", train)
    assert taught() == [((128, 168), 1, False)]
    assert mark_complete(document, document.labels, (), np.s_[44:200, 0:84]) == 2
    assert taught() == [((128, 168), 1, False), ((84, 84), 2, True)]
    mark_complete(document, document.labels, ())
    assert taught() == [((128, 168), 7, True)]
    set_threshold(document, 0)
    assert found(FindJob(document)().labels)[8:] == [0] * 4


def test_frames_go_by_one_frames_examples_and_propagate_takes_no_find_for_a_keyframe(plate, finder):
    document = document_on(np.stack([plate] * 3))
    labels = outline(document, (1, *CENTRES[0]))

    def cancel(done, total):
        if done >= 2:
            raise Stop

    FindJob(document)(cancel)
    assert [call.get("kind") for call in finder] == ["like 1", None, "like 1"]
    assert [count_finds(labels, (frame,))[0] for frame in range(3)] == [7, 6, 0]
    assert len({*found(labels, 0), *found(labels, 1)}) == 1 + 7 + 7
    finds = found(labels, 0)[1:]
    PropagateJob(document, labels)()
    assert [found(labels, frame)[0] for frame in range(3)] == [1, 1, 1]
    assert (found(labels, 0)[1:], found(labels, 2)[1:]) == (finds, [0] * 11)
    assert tracks(labels).table.query("keyframe").label.tolist() == [1]
    assert {labels.records[0,][label].origin for label in finds if label} == {Origin.FIND}


def test_the_real_finder_from_the_console(headless, plate):
    image = headless.add_image(plate)
    labels = layers.segment(image, layers.fixations(image, CENTRES[:3]))
    clicked = labels.data.copy()
    assert layers.find(image, labels) is labels
    assert sorted(found(labels)) == list(range(1, 13))
    assert np.array_equal(labels.data[clicked > 0], clicked[clicked > 0])
    assert headless.layers["edges"].data[104, 152:158].max() > 0.3
    labels.undo()
    assert np.array_equal(labels.data, clicked)


def test_the_loop_by_mouse(viewer, qtbot, settle, plate, finder, midway):
    user = User(viewer, qtbot, settle)
    viewer.add_image(plate)
    user.wait()
    user.click(CENTRES[0])
    user.wait()
    controls, labels = user.segment.finder, user.segment.labels.value
    assert midway(user.segment, controls.find_button, FindJob, user.segment.runner.cancel).startswith("Cancelled")
    user.press(controls.find_button)
    assert user.segment.runner.status.text().startswith("Found 6 like your 1.")
    controls.slider.setValue(40)
    user.click(CENTRES[1], held=CONTROL)
    user.click(CENTRES[3])
    user.click(CENTRES[4] + (0, 8), RIGHT)
    assert found(labels) == [1, 0, 3, 12, 4, 5, 6, 7, 8, 9, 0, 0]
    assert labels.data[tuple(CENTRES[4] + (0, 8))] == 0

    viewer.scene.camera.center, viewer.scene.camera.zoom = CENTRES[5], 40
    qtbot.waitUntil(lambda: viewer.screenshot(flash=False) is not None and viewer.layers[0].corner_pixels[0].all())
    user.press(controls.region_button)
    assert "with 1 accepted" in user.segment.runner.status.text()
    assert len(viewer.layers["complete"].data) == 1
    user.press(controls.complete_button)
    assert user.teach.teach_button.isVisible()
    assert len(user.segment.view.document.labels.users_masks(())) == 9


def test_a_folder_ends_with_labels_a_table_and_pages_to_correct(
    viewer, qtbot, settle, plate, finder, tmp_path, monkeypatch
):
    def counts():
        return pd.read_csv(tmp_path / "fixseg results" / "objects.csv").groupby("file").size().tolist()

    def press(button):
        button.click()
        return settle(folder)

    for name in "abc":
        tifffile.imwrite(tmp_path / f"{name}.tif", plate)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user = User(viewer, qtbot, settle)
    folder = user.teach.folder
    user.files.open(tmp_path / "a.tif")
    user.wait()
    user.click(CENTRES[10])
    user.wait()
    user.press(user.segment.finder.complete_button)  # so these outlines are its result
    assert press(folder.apply_button).startswith("Images: 3.")
    assert (counts(), user.segment.image.value.name, folder.previous_button.isEnabled()) == ([1, 7, 7], "a", False)
    press(folder.next_button)
    user.click(CENTRES[0], held=CONTROL)
    press(folder.next_button)
    user.click(CENTRES[11])
    user.wait()
    assert [layer.name for layer in viewer.layers if "labels" in layer.name] == ["c labels"]
    press(folder.table_button)
    assert counts() == [1, 6, 8]
    assert folder.pages.itemText(1) == "6: b"
    assert tifffile.imread(tmp_path / "fixseg results" / "b.ome.tif")[24, 24] == 0
    press(folder.previous_button)
    assert found(user.segment.labels.value)[:2] == [0, 2]
    assert [view.image.name for view in user.segment.session.unsaved] == ["a"]
