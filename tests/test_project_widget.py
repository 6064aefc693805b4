"""The Files widget, with its real dialogs."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QLineEdit, QMessageBox

from napari_fixseg import layers
from napari_fixseg.document.stacks import PropagateJob
from napari_fixseg.document.storage import SaveJob
from napari_fixseg.io.project import Project
from napari_fixseg.layers.session import view_of


@pytest.fixture
def answers(qapp):
    """A list of answers to the coming dialogs: a path, a path and a filter's number, a position, or a button."""

    def answer():
        if not (dialog := QApplication.activeModalWidget()):
            return
        given = waiting.pop(0) if waiting else None
        if given is None:
            dialog.reject()
        elif isinstance(dialog, QMessageBox):
            dialog.button(getattr(dialog.StandardButton, {True: "Yes", False: "No"}.get(given, given))).click()
        elif isinstance(dialog, QInputDialog):
            dialog.setTextValue(dialog.comboBoxItems()[given])
            dialog.accept()
        elif isinstance(dialog, QFileDialog):
            path, kind = given if isinstance(given, tuple) else (given, 0)
            dialog.selectNameFilter(dialog.nameFilters()[kind])
            dialog.findChild(QLineEdit).setText(str(path))
            dialog.accept()

    waiting, timer = [], QTimer()
    qapp.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    timer.timeout.connect(answer)
    timer.start(30)
    yield waiting
    timer.stop()
    assert not waiting


@pytest.fixture
def movie(discs, tmp_path):
    metadata = {"axes": "TYX", "unit": "um", "finterval": 30}
    tifffile.imwrite(tmp_path / "movie.tif", discs.movie(), imagej=True, resolution=(2, 2), metadata=metadata)
    return tmp_path / "movie.tif"


def test_open_work_save_and_reopen(viewer, dock, answers, press, settle, movie, discs, tmp_path):
    (menu,) = (action.menu() for action in viewer.window.file_menu.actions() if "IO" in action.text())
    open_file, save = (next(one for one in menu.actions() if text in one.text()) for text in ("Open an", "Save the"))
    answers.append(movie)
    open_file.trigger()
    files, segment = dock("All tools").panels[:2]
    assert settle(files) == "Opened movie.tif."
    assert segment.chooser.summary.text().endswith("Pixel 0.5 µm. Step 30 s.")
    assert len(viewer.window.dock_widgets) == 1
    segment.live.click()
    viewer.layers["fixations"].add([(2, row, col + 2) for row, col in discs.centres])
    segment.settings["motion"].value, segment.edges.value = 0, "step"
    press(segment, segment.segment_button)

    answers.append(tmp_path / "day 1.5")
    save.trigger()
    assert settle(files) == "Saved day 1.5.fixseg."
    viewer.layers["movie labels"].paint((0, 5, 5), 9)
    assert press(files, files.save_button) == "Saved day 1.5.fixseg."  # without a dialog
    (tmp_path / "out.ome.tif").write_bytes(b"earlier")
    for replace in (False, True):
        answers += [tmp_path / "out", replace]
        press(files, files.export_button)
        assert ((tmp_path / "out.ome.tif").read_bytes() != b"earlier") == replace
    answers.append((tmp_path / "lineage", 3))
    press(files, files.export_button)
    assert (tmp_path / "lineage" / "res_track.txt").exists()

    viewer.layers.clear()
    answers.append(tmp_path / "day 1.5.fixseg")
    assert press(files, files.open_button) == "Opened day 1.5.fixseg."
    assert (segment.settings["motion"].value, segment.edges.value) == (0, "step")
    assert press(segment, segment.segment_button).startswith("Nothing to do")
    assert discs.ids(segment.labels.value.data[2], 2) == [1, 2, 3]
    assert segment.labels.value.data[0, 5, 5] == 9


def test_a_missing_image_can_be_pointed_out(viewer, dock, answers, press, headless, discs, tmp_path):
    tifffile.imwrite(tmp_path / "new.tif", discs.image())
    (tmp_path / "old.tif").write_bytes((tmp_path / "new.tif").read_bytes())
    (image,) = headless.open(tmp_path / "old.tif")
    headless.add_labels(discs.labels(), name="cells")
    answers += [layers.save_project(image, tmp_path / "work"), tmp_path / "new.tif"]
    (tmp_path / "old.tif").unlink()
    files, _ = dock("Files"), dock("Teach")
    assert "image is missing" in press(files, files.open_button)
    viewer.layers["cells"].paint((5, 5), 9)
    press(files, files.find_button)
    assert (viewer.layers[0].name, files.find_button.isHidden()) == ("old", True)
    press(files, files.save_button)
    project = Project.load(tmp_path / "work.fixseg")
    assert (project.link.paths[0].name, project.labels.data[5, 5]) == ("new.tif", 9)


def test_a_position_is_asked_for(viewer, dock, answers, press, tmp_path):
    with tifffile.TiffWriter(tmp_path / "wells.ome.tif") as file:
        for value in (1, 2):
            file.write(np.full((20, 30), value, np.uint8))
    files, _ = dock("Files"), dock("Teach")
    answers += [tmp_path / "wells.ome.tif", 1]
    press(files, files.open_button)
    assert [layer.data[0, 0] for layer in viewer.layers] == [2]


def test_a_save_can_be_cancelled(viewer, dock, midway, movie, tmp_path):
    path = layers.save_project(layers.open_image(viewer, movie), tmp_path / "work", embed=True)
    earlier, files = path.read_bytes(), dock("Files")
    layers.fixations(viewer.layers[0], [(0, 5, 5)])
    assert midway(files, files.save_button, SaveJob, files.runner.cancel_button.click).startswith("Cancelled")
    assert path.read_bytes() == earlier


def test_a_save_during_a_run_is_whole(viewer, dock, midway, press, settle, movie, discs, tmp_path):
    image = layers.open_image(viewer, movie)
    layers.open_labels(image, viewer.add_image(discs.keyframe(), scale=image.scale, units=image.units))
    path = layers.save_project(image, tmp_path / "work")
    files, timelapse = dock("Files"), dock("Time-lapse")
    files.image.value = image
    midway(timelapse, timelapse.propagate_button, PropagateJob, lambda: press(files, files.save_button))
    settle(files)
    assert not np.any(Project.load(path).labels.data[1:])
    assert view_of(image).document.unsaved
    press(files, files.save_button)
    assert Project.load(path).labels.tables[0,].keyframe.tolist() == [True] * 3 + [False] * 15
