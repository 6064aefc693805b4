"""Finding on every image of a folder."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_fixseg.batch.folder import apply_to_folder
from napari_fixseg.document import editing, storage
from napari_fixseg.nets.model import as_model
from napari_fixseg.progress import Stop


@pytest.fixture
def folder(tmp_path, discs):
    (folder := tmp_path / "plate").mkdir()
    for frame, name in enumerate(("a.tif", "b.tif")):
        tifffile.imwrite(folder / name, discs.image(frame), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    (folder / "notes.txt").write_text("no image")
    return folder


def counts(table):
    return table.groupby("file").size().to_dict()


def test_a_folder_gives_labels_projects_and_one_table_and_a_bad_file_fails_alone(folder, discs):
    (folder / "broken.tif").write_text("no image")
    projects, table, (failure,), _ = apply_to_folder(folder, folder / "out")
    assert [one.name for one in projects] == ["a.fixseg", "b.fixseg"]
    assert failure.startswith("broken.tif: Cannot read")
    labels = tifffile.imread(folder / "out/b.ome.tif")
    assert sorted(discs.ids(labels, 1)) == [1, 2, 3]
    assert counts(table) == counts(pd.read_csv(folder / "out/objects.csv")) == {"a.tif": 3, "b.tif": 3}
    assert table.area[table.file == "b.tif"].tolist() == (np.bincount(labels.ravel())[1:] / 4).tolist()


@pytest.mark.parametrize("threshold", [0.3, 0.31])
def test_a_rerun_keeps_corrections_and_counts_them(folder, discs, threshold):
    first = apply_to_folder(folder, folder / "out", threshold=0.3).projects[0]
    document, _ = storage.open_project(first)
    editing.click(document, discs.centres[0], editing.Click.REMOVE)
    storage.save(document, first)
    corrected = first.read_bytes()
    _, table, failures, _ = apply_to_folder(folder, folder / "out", threshold=threshold)
    assert (counts(table), failures, first.read_bytes()) == ({"a.tif": 2, "b.tif": 3}, [], corrected)
    assert discs.ids(tifffile.imread(folder / "out/a.ome.tif"))[0] == 0


@pytest.mark.parametrize("name", ["a.fixseg", "a.ome.tif", "objects.csv"])
def test_other_files_in_the_way_are_kept(folder, name):
    (folder / "out").mkdir()
    (folder / "out" / name).write_text("mine")
    (failure,) = apply_to_folder(folder, folder / "out").failures
    assert (name in failure, (folder / "out" / name).read_text()) == (True, "mine")


def test_images_of_one_stem_and_positions_stay_apart(folder, discs):
    with tifffile.TiffWriter(folder / "wells.ome.tif") as file:
        for name in ("A/1", "B/2"):
            file.write(discs.image(), metadata={"axes": "YX", "Name": name})
    (folder / "b.tif").rename(folder / "A.tiff")
    projects, table, _, _ = apply_to_folder(folder, folder / "out")
    assert {one.stem for one in projects} == {"A.tiff", "a.tif", "wells_A_1", "wells_B_2"}
    assert table.position[table.file == "wells.ome.tif"].tolist() == 3 * ["A/1"] + 3 * ["B/2"]


def test_a_run_that_is_stopped_keeps_only_whole_images(folder, discs):
    tifffile.imwrite(folder / "b.tif", discs.movie(5))

    def stop(done, total):
        if done > 1.5:
            raise Stop

    projects, table, _, _ = apply_to_folder(folder, folder / "out", progress=stop)
    assert ([one.name for one in projects], counts(table)) == (["a.fixseg"], {"a.tif": 3})
    assert counts(apply_to_folder(folder, folder / "out").table) == {"a.tif": 3, "b.tif": 15}


def test_the_model_is_kept_once(folder):
    model = as_model(None)
    projects = apply_to_folder(folder, folder / "out", model).projects
    assert as_model(folder / "out/model.safetensors").fingerprint == model.fingerprint
    assert all(one.stat().st_size < 100_000 for one in projects)


def test_results_do_not_go_among_the_images(folder):
    with pytest.raises(ValueError, match="folder of their own"):
        apply_to_folder(folder, folder)
