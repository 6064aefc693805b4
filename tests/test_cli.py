import argparse
import inspect
import re
import shlex
import subprocess
import sys
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_fixseg as fs
from napari_fixseg.cli import batch, main, reporting
from napari_fixseg.cli.jobs import EDGE_NAMES
from napari_fixseg.cli.parser import build
from napari_fixseg.document.editing import set_points
from napari_fixseg.document.state import Points
from napari_fixseg.document.storage import open_image, open_project
from napari_fixseg.document.storage import save as save_project
from napari_fixseg.features.edges import FILTERS
from napari_fixseg.io.lineage import read_lineage
from napari_fixseg.io.reading import open_labels
from napari_fixseg.samples import nuclei_movie


def save(path, data, axes, **metadata):
    metadata = {"axes": axes, "unit": "um", "finterval": 30, "spacing": 2} | metadata
    tifffile.imwrite(path, data, imagej=True, resolution=(2, 2), metadata=metadata)


def read(path):
    return np.asarray(open_labels(path).data)


def run(line):
    assert main([*shlex.split(line), "--debug"]) == 0


def tree():
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def table_of(path):
    (table,) = read_lineage(Path(path)).tables.values()
    return table


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, discs):
    monkeypatch.chdir(tmp_path)
    save("image.tif", discs.image(), "YX")
    save("movie.tif", discs.movie(4), "TYX")
    tifffile.imwrite("keys.tif", discs.keyframe(4).astype(np.uint16), photometric="minisblack")
    Path("points.csv").write_text("row,column\n24,24\n28,80\n70,50\n")


@pytest.fixture(scope="module")
def division():
    """A nucleus that divides, on every second frame."""
    movie, labels = (one[4:20:2, 88:168, 88:168] for one in nuclei_movie())
    keys = np.zeros(labels.shape, np.uint16)
    keys[0] = labels[0] == 1
    return movie, keys


@pytest.mark.parametrize(
    ("options", "keywords"),
    [("", {}), ("--edges step --passes 3 --edge-gain 7", {"edges": "step", "passes": 3, "edge_gain": 7})],
)
def test_segment_equals_the_function_and_is_calibrated(discs, options, keywords):
    run(f"segment image.tif --points points.csv -o cells.tif -o cells.png {options}")
    expected = fs.segment(discs.image(), discs.centres, **keywords)
    assert discs.ids(expected) == [1, 2, 3]
    assert np.array_equal(read("cells.tif"), expected)
    assert np.array_equal(read("cells.png"), expected)
    saved = open_labels("cells.tif")
    assert (saved.scale, saved.units) == ((0.5, 0.5), ("µm", "µm"))


def test_segment_keeps_finished_objects(discs):
    finished = 7 * discs.mask(0).astype(np.uint16)
    tifffile.imwrite("finished.tif", finished)
    Path("one.csv").write_text("row,column\n28,80\n")
    run("segment image.tif --points one.csv --labels finished.tif -o cells.tif")
    assert discs.ids(read("cells.tif")) == [7, 8, 0]
    assert np.array_equal(read("cells.tif"), fs.segment(discs.image(), [[28, 80]], labels=finished))


@pytest.mark.parametrize("saved", ["points.csv", "work.fixseg"])
@pytest.mark.parametrize("pending", ["-1", ""])
def test_a_point_that_was_never_cut_does_not_take_a_finished_objects_id(discs, saved, pending):
    tifffile.imwrite("finished.tif", 2 * discs.mask(0).astype(np.uint16))
    Path("points.csv").write_text(f"row,column,object\n28,80,1\n70,50,{pending}\n")
    document = open_image("image.tif")
    set_points(document, Points(discs.centres[1:], np.array([1, -1])))
    save_project(document, "work.fixseg")
    run(f"segment image.tif --points {saved} --labels finished.tif -o cells.tif")
    assert discs.ids(read("cells.tif")) == [2, 1, 3]


def test_find_keeps_the_examples_and_gives_the_functions_objects(discs, capsys):
    examples = 7 * discs.mask(1).astype(np.uint16)
    tifffile.imwrite("examples.tif", examples)
    run("find image.tif --labels examples.tif -o all.tif -o all.fixseg")
    assert "Objects found: 2" in capsys.readouterr().out
    found = read("all.tif")
    assert sorted(discs.ids(found)) == [7, 8, 9]
    assert np.array_equal(found == 7, examples == 7)
    assert np.array_equal(found > 0, fs.find(discs.image(), examples) > 0)
    run("measure image.tif --labels all.fixseg -o table.csv")
    assert (pd.read_csv("table.csv").confidence < 1).tolist() == [False, True, True]
    for labels in ("examples.tif", "all.fixseg"):
        run(f"find image.tif --labels {labels} --threshold 1 -o none.tif")
        assert np.array_equal(read("none.tif"), examples)


def test_find_takes_one_frames_examples_through_a_stack(discs):
    tifffile.imwrite("examples.tif", discs.mask(1, 2).astype(np.uint16))
    run("find movie.tif --labels examples.tif --frame 2 -o all.tif")
    ids = [label for frame, plane in enumerate(read("all.tif")) for label in discs.ids(plane, frame)]
    assert sorted(ids) == list(range(1, 13))


def test_a_model_that_was_taught_complete_images_needs_no_examples(discs):
    run("find movie.tif --labels keys.tif -o found.tif")
    run("train movie.tif --labels found.tif --complete --seconds 0.1 -o taught.safetensors")
    assert fs.Model.load("taught.safetensors").report["objects"] == 12
    run("train movie.tif --labels keys.tif --complete --seconds 0.1 -o taught.safetensors")
    assert fs.Model.load("taught.safetensors").report["find"]["before"] > 0.9  # blank frames are not complete
    run("find image.tif --model taught.safetensors -o all.tif")
    assert sorted(discs.ids(read("all.tif"))) == [1, 2, 3]


def test_several_inputs_make_one_table_that_names_their_files(discs):
    for day, count in (("day1", 1), ("day2", 2)):
        Path(day).mkdir()
        tifffile.imwrite(f"{day}/=a.tif", discs.labels() * (discs.labels() <= count))
    run("measure --labels day*/*.tif -o all.csv")
    table = pd.read_csv("all.csv")
    assert table.iloc[:, :3].to_numpy().tolist() == [
        ["day1/=a.tif", 0, 1],
        ["day2/=a.tif", 0, 1],
        ["day2/=a.tif", 0, 2],
    ]
    Path("day1/=a.tif").rename("day2/b.tif")
    run("measure --labels day2/*.tif -o all.csv")
    assert pd.read_csv("all.csv").file.tolist() == ["'=a.tif", "'=a.tif", "b.tif"]


def test_a_lineage_of_version_1_reaches_tables_and_projects(division):
    save("cell.tif", division[0], "TYX")
    released = Path(__file__).parent / "data/version1/cell.tif"
    run(f"refine cell.tif --labels '{released}' -o work.fixseg")
    rows = table_of(released).query("not lost")
    for labels in (released, "work.fixseg"):
        run(f"measure cell.tif --labels '{labels}' -o table.csv")
        columns = ["frame", "label", "parent", "confidence"]
        assert np.allclose(pd.read_csv("table.csv")[columns], rows[columns])
    assert not np.array_equal(open_project("work.fixseg")[0].labels.data, read(released))


def test_a_project_keeps_its_keyframes_on_a_file_with_other_channels(discs):
    run("propagate movie.tif --labels keys.tif -o work.fixseg -o tracks.tif")
    tifffile.imwrite("two.ome.tif", np.stack([discs.movie(4)] * 2), metadata={"axes": "CTYX"})
    run("refine two.ome.tif --labels work.fixseg -o better.tif")
    assert table_of("better.tif").keyframe.tolist() == table_of("tracks.tif").keyframe.tolist()
    run("measure two.ome.tif --labels work.fixseg -o table.csv")
    assert "intensity_mean_1" in pd.read_csv("table.csv")


def test_points_and_labels_of_one_plane_go_on_the_frame_named(discs):
    run("segment movie.tif --points points.csv --frame 2 -o cells.tif")
    assert [discs.ids(plane, 2) for plane in read("cells.tif")[1:]] == [[0, 0, 0], [1, 2, 3], [0, 0, 0]]
    tifffile.imwrite("plane.tif", discs.labels(2).astype(np.float32))
    run("propagate movie.tif --labels plane.tif --frame 2 -o tracks.tif")
    assert np.array_equal(read("tracks.tif"), fs.propagate(discs.movie(4), discs.keyframe(4, 2)).labels)


@pytest.mark.parametrize("frames", [3, 4])
def test_a_few_plain_planes_are_frames_where_the_job_needs_that(discs, frames):
    colours = {"photometric": "rgb", "planarconfig": "separate"}  # what tifffile makes of them by default
    tifffile.imwrite("few.tif", discs.movie(frames), **colours)
    tifffile.imwrite("plane.tif", discs.labels())
    Path("second.csv").write_text("frame,y,x\n1,24,25\n1,28,81\n1,70,51\n")
    run("segment few.tif --points second.csv -o second.tif")
    assert discs.ids(tifffile.imread("second.tif")[1], 1) == [1, 2, 3]
    run("propagate few.tif --labels plane.tif -o tracks.tif")
    tracks = fs.propagate(discs.movie(frames), discs.keyframe(frames)).labels
    assert np.array_equal(tifffile.imread("tracks.tif"), tracks)
    tifffile.imwrite("plain.tif", tracks, **colours)
    run("measure few.tif --labels plain.tif -o frames.csv")
    assert pd.read_csv("frames.csv").frame.max() == frames - 1

    run("segment few.tif --points points.csv -o one.tif")
    run("measure few.tif --labels one.tif -o channels.csv")
    assert f"intensity_mean_{frames - 1}" in pd.read_csv("channels.csv")


@pytest.mark.parametrize(("span", "filled"), [(":2", [1, 1, 0, 0]), ("1:", [0, 1, 1, 1])])
def test_a_span_of_frames_may_be_open(discs, span, filled):
    tifffile.imwrite("plane.tif", discs.labels(1))
    run(f"propagate movie.tif --labels plane.tif --frame 1 --frames {span} -o tracks.tif")
    assert read("tracks.tif").any((1, 2)).tolist() == filled


def test_a_single_image_is_refined(discs):
    tifffile.imwrite("plane.tif", discs.labels())
    run("refine image.tif --labels plane.tif -o better.tif")
    assert np.array_equal(read("better.tif"), fs.refine(discs.image()[None], discs.labels()[None])[0])


@pytest.mark.parametrize("name", ["{day 1}", "{x}", "Zoë 細胞 [1]"])
def test_paths_are_text(discs, name):
    Path(name).mkdir()
    image, labels = (Path(one).rename(Path(name, name + one)) for one in ("movie.tif", "keys.tif"))
    assert main(["measure", str(image), "--labels", str(labels), "--output", f"{name}/{name}.csv"]) == 0
    assert pd.read_csv(f"{name}/{name}.csv").label.tolist() == [1, 2, 3]


def test_propagate_and_refine_equal_the_functions(discs):
    movie = np.stack([discs.movie(4), 255 - discs.movie(4)], 1)
    save("two.tif", movie, "TCYX")
    run("propagate two.tif --labels keys.tif --frames 0:3 --ids 1,3 -o tracks.zarr")
    tracks = fs.propagate(movie, discs.keyframe(4), channel_axis=1, frames=range(3), ids=[1, 3])
    assert discs.ids(tracks.labels[2], 2) == [1, 0, 3]
    assert np.array_equal(read("tracks.zarr"), tracks.labels)
    pd.testing.assert_frame_equal(table_of("tracks.zarr"), tracks.table)
    saved = open_labels("tracks.zarr")
    assert (saved.axes, saved.scale, saved.units) == ("TYX", (30, 0.5, 0.5), ("s", "µm", "µm"))
    run("refine two.tif --labels tracks.zarr -o better.tif")
    assert np.array_equal(read("better.tif"), fs.refine(movie, tracks, channel_axis=1))
    assert not list(Path().glob(".writing*"))


def test_the_lineage_reaches_every_format_and_later_commands(division):
    movie, keys = division
    save("cell.tif", movie, "TYX")
    tifffile.imwrite("key.tif", keys)
    run("propagate cell.tif --labels key.tif -o tracks.tif -o 01_RES -o rois.zip -o work.fixseg")
    tracks = fs.propagate(movie, keys)
    assert tracks.parents == {2: 1, 3: 1}
    assert np.loadtxt("01_RES/res_track.txt")[:, [0, 3]].tolist() == [[1, 0], [2, 1], [3, 1]]
    with zipfile.ZipFile("rois.zip") as rois:
        assert len(rois.namelist()) == (~tracks.table.lost).sum()
    expected = fs.measure(tracks, movie, spacing=0.5, unit="um", interval=30, time_unit="s")
    expected = expected.astype({"unit": str, "time_unit": str})
    for labels in ("tracks.tif", "work.fixseg"):
        run(f"measure cell.tif --labels {labels} -o table.csv")
        pd.testing.assert_frame_equal(pd.read_csv("table.csv"), expected, check_dtype=False)
        run(f"measure --labels {labels} -o shapes.csv")
        shapes = pd.read_csv("shapes.csv")
        pd.testing.assert_frame_equal(shapes, expected[shapes.columns], check_dtype=False)
    run("refine cell.tif --labels tracks.tif -o better.tif")
    run("measure cell.tif --labels better.tif -o table.csv")
    assert np.allclose(pd.read_csv("table.csv")[["parent", "confidence"]], expected[["parent", "confidence"]])


def test_a_project_on_another_image_is_remarked_on(discs, capsys):
    save("other.tif", 255 - discs.image(), "YX")
    run("segment image.tif --points points.csv -o work.fixseg")
    for image in ("image.tif", "other.tif"):
        run(f"measure {image} --labels work.fixseg -o table.csv")
        assert ("is not the image" in capsys.readouterr().out) == (image == "other.tif")
    assert main(shlex.split("measure movie.tif --labels work.fixseg -o table.csv")) == 1
    assert "was made on an image of shape" in capsys.readouterr().err


def test_a_rerun_takes_edits_as_keyframes(discs):
    run("propagate movie.tif --labels keys.tif -o tracks.tif")
    edited = read("tracks.tif")
    edited[2][edited[2] == 2] = 0
    tifffile.imwrite("tracks.tif", edited, photometric="minisblack")
    run("propagate movie.tif --labels tracks.tif -o again.tif")
    assert [discs.ids(plane, t) for t, plane in enumerate(read("again.tif"))] == 2 * [[1, 2, 3]] + 2 * [[1, 0, 3]]
    assert table_of("again.tif").query("keyframe and frame > 0")[["frame", "label"]].to_numpy().tolist() == [[2, 2]]


def test_a_record_is_never_applied_to_other_labels(capsys):
    run("propagate movie.tif --labels keys.tif -o tracks.tif")
    Path("tracks.tif").write_bytes(Path("keys.tif").read_bytes())
    assert main(shlex.split("propagate movie.tif --labels tracks.tif -o again.tif")) == 1
    assert "describes other labels" in capsys.readouterr().err
    run("segment movie.tif --points points.csv --frame 0 -o tracks.tif --overwrite")
    assert not Path("tracks.tif.tracks.json").exists()


def test_tzyx_goes_a_plane_at_a_time_and_daughters_get_ids_of_their_own(division, capsys):
    movie, keys = division
    save("4d.tif", np.stack([movie] * 3, 1), "TZYX")
    save("4keys.tif", np.stack([keys, 0 * keys, 2 * keys], 1), "TZYX")
    run("propagate 4d.tif --labels 4keys.tif -o tracks.tif")
    assert "a plane at a time" in capsys.readouterr().out
    labels, alone = read("tracks.tif"), fs.propagate(movie, keys).labels
    assert read_lineage(Path("tracks.tif")).parents == {3: 1, 4: 1, 5: 2, 6: 2}
    for z, ids in enumerate([[0, 1, 3, 4], [0, 0, 0, 0], [0, 2, 5, 6]]):
        assert np.array_equal(labels[:, z], np.take(ids, alone))
    run("propagate 4d.tif --labels tracks.tif -o again.tif")
    assert np.array_equal(read("again.tif"), labels)


def test_tzyx_goes_a_volume_at_a_time_and_is_measured_as_volumes(discs, capsys):
    volume = discs.movie(3)
    save("4d.tif", np.stack([volume] * 2), "TZYX")
    save("4keys.tif", np.stack([discs.keyframe(3, 1)] * 2).astype(np.uint16), "TZYX")
    run("propagate 4d.tif --labels 4keys.tif --along-z -o tracks.tif")
    assert "a volume at a time" in capsys.readouterr().out
    alone = fs.propagate(volume, discs.keyframe(3, 1), along_z=True).labels
    assert np.array_equal(read("tracks.tif"), [alone, alone])
    run("measure 4d.tif --labels tracks.tif -o table.csv")
    table = pd.read_csv("table.csv")
    assert table.volume.tolist() == pytest.approx(np.tile(np.bincount(alone.ravel())[1:] * 2 * 0.5 * 0.5, 2))
    assert (table.confidence < 1).all()


def test_an_image_without_a_calibration_is_measured_in_that_of_its_labels(discs):
    tifffile.imwrite("bare.tif", discs.image())
    save("masks.tif", discs.labels().astype(np.uint16), "YX")
    run("measure bare.tif --labels masks.tif -o table.csv")
    assert pd.read_csv("table.csv").area.tolist() == (np.bincount(discs.labels().ravel())[1:] / 4).tolist()


def test_a_stack_that_was_carried_along_z_is_measured_as_a_volume():
    run("propagate movie.tif --labels keys.tif --along-z -o volume.tif")
    run("measure movie.tif --labels volume.tif --spacing 3,1,1 --unit nm -o table.csv")
    assert pd.read_csv("table.csv").volume.tolist() == pytest.approx(3 * np.bincount(read("volume.tif").ravel())[1:])


def test_train_takes_keyframes_only_and_tells_the_files_objects_apart(discs):
    run("propagate movie.tif --labels keys.tif -o movie-labels.tif")
    tifffile.imwrite("image-labels.tif", discs.labels())
    run("train movie.tif image.tif --labels {name}-labels.tif --seconds 0.1 -o taught.safetensors")
    assert fs.Model.load("taught.safetensors").report["objects"] == 6
    run("segment image.tif --points points.csv --model taught.safetensors -o work.fixseg")
    assert open_project("work.fixseg")[0].model.fingerprint == fs.Model.load("taught.safetensors").fingerprint


def test_train_pairs_folders_of_images_of_several_sizes_by_name(discs):
    for folder, data in (("images", discs.image()), ("masks", discs.labels())):
        Path(folder).mkdir()
        tifffile.imwrite(f"{folder}/1.tif", data)
        tifffile.imwrite(f"{folder}/2.tif", data[:50])
    run("train images --labels masks --seconds 0.1 -o taught.safetensors")
    assert fs.Model.load("taught.safetensors").report["objects"] == 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment nothing.tif --points points.csv -o old.tif", "no file"),
        ("segment points.csv --points points.csv -o old.tif", "points.csv"),
        ("segment broken.tif --points points.csv -o old.tif", "Cannot read"),
        ("segment image.tif --points image.tif -o old.tif", "Cannot read the points"),
        ("segment image.tif --points fiji.csv -o old.tif", "--units"),
        ("segment image.tif --points empty.csv -o old.tif", "no point"),
        ("segment image.tif --points points.csv -o image.tif", "is an input"),
        ("segment image.tif --points points.csv -o ./notes.zarr/../IMAGE.tif", "is an input"),
        ("segment image.tif --points points.csv -o nowhere/out.tif", "no folder"),
        ("segment image.tif --points points.csv -o out.jpg", "end it in"),
        ("segment image.tif --points points.csv -o old.tif -o notes.zarr", "is kept"),
        ("segment image.tif --points points.csv -o old.tif --passes -1", "passes must be"),
        ("segment image.tif --points points.csv -o old.tif --edges stpe", "no file"),
        ("segment image.tif --points points.csv -o old.tif --model points.csv", "Cannot load the model"),
        ("segment image.tif --points points.csv -o old.tif --workers 2", "for a batch"),
        ("segment movie.tif --points points.csv -o old.tif", "Give --frame"),
        ("segment movie.tif --points points.csv -o old.tif --frame 4", "0 to 3"),
        ("segment movie.tif --points points.csv -o out.png --frame 0", "one plane"),
        ("segment image.tif movie.tif --points points.csv -o old.tif", "one output"),
        ("find image.tif -o old.tif --threshold 2", "from 0 to 1"),
        ("find image.tif --labels blank.tif -o old.tif", "no example"),
        ("find image.tif --labels keys.tif -o old.tif", "shape"),
        ("propagate image.tif --labels keys.tif -o old.tif", "single image"),
        ("propagate channels.tif --labels image.tif -o old.tif", "single image"),
        ("propagate movie.tif --labels image.tif -o old.tif --along-z", "Give --slice"),
        ("propagate movie.tif --labels image.tif -o old.tif --frames 1:3", "Give --frame"),
        ("measure movie.tif --labels image.tif -o table.csv", "Give --frame"),
        ("propagate movie.tif --labels keys.tif -o keys.tif", "is an input"),
        ("propagate movie.tif --labels keys.tif -o old.tif --ids 9", "no keyframe"),
        ("propagate movie.tif --labels keys.tif -o old.tif --frames 2:9", "frames must be"),
        ("propagate movie.tif --labels keys.tif -o old.tif --device tpu", "device"),
        ("propagate movie.tif --labels keys.tif -o 01_RES --along-z", "TYX or TZYX"),
        ("propagate movie.tif --labels keys.tif -o old.tif --axes TZYX", "axes must"),
        ("propagate notes.zarr --labels keys.tif -o notes.zarr/out.tif", "inside"),
        ("refine movie.tif --labels broken.fixseg -o old.tif", "damaged"),
        ("train movie.tif --labels keys.tif -o model.safetensors --seconds 0", "seconds must"),
        ("measure --labels keys.tif -o table.csv --axes CYX", "does not fit"),
        ("measure image.tif --labels keys.tif -o table.csv", "shape"),
        ("measure movie.tif --labels keys.tif -o table.csv --unit nm", "no spacing"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(capfd, line, cause):
    Path("notes.zarr").mkdir()
    texts = {"fiji.csv": " ,X,Y\n1,12.2,12.3\n", "empty.csv": "row,column\n"}
    for name in (*texts, "old.tif", "notes.zarr/mine.txt", "broken.fixseg"):
        Path(name).write_text(texts.get(name, "earlier work"))
    Path("broken.tif").write_bytes(Path("image.tif").read_bytes()[:60])
    save("blank.tif", np.zeros((96, 120), np.uint8), "YX")
    save("channels.tif", np.zeros((3, 96, 120), np.uint8), "CYX")
    before = tree()
    assert main([*shlex.split(line), "--overwrite"]) == 1
    (said,) = capfd.readouterr().err.splitlines()
    assert cause in said
    assert tree() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("segment image.tif --points points.csv", "movie.tif"),
        ("segment image.tif --points points.csv", "work.fixseg"),
        ("propagate movie.tif --labels keys.tif", "image.tif"),
        ("measure movie.tif --labels keys.tif", "points.csv"),
        ("train movie.tif --labels keys.tif --seconds 0.1", "mine.safetensors"),
    ],
)
def test_a_command_replaces_only_its_own_unchanged_results(capsys, line, name):
    def is_kept(cause):
        before = tree()
        assert main(shlex.split(f"{line} -o {name}")) == 1
        assert re.search(f"{cause}.*--overwrite", capsys.readouterr().err)
        assert tree() == before

    if not Path(name).exists():
        Path(name).write_text("someone's work")
    theirs = Path(name).read_bytes()
    is_kept("not known as the result")
    run(f"{line} -o {name} --overwrite")
    assert Path(name).read_bytes() != theirs
    run(f"{line} -o {name}")
    Path(name).write_bytes(theirs)
    is_kept("has been edited")


def test_a_file_that_appears_during_the_work_or_is_write_protected_is_kept(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(reporting.Reporter, "stage", lambda *_: lambda *_: Path("table.csv").write_text("mine"))
        assert main(shlex.split("measure --labels keys.tif -o table.csv")) == 1
    Path("table.csv").chmod(0o444)
    assert main(shlex.split("measure --labels keys.tif -o table.csv --overwrite")) == 1
    assert "write-protected" in capsys.readouterr().err
    assert Path("table.csv").read_text() == "mine"


@pytest.mark.parametrize("line", ["", "segment image.tif", "refine a --labels b -o c.tif --frames 3", "nonsense"])
def test_wrong_usage_gets_one_line(capsys, line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("stage", ["Propagating", "Saving"])
def test_ctrl_c_leaves_the_earlier_result(monkeypatch, capsys, stage):
    run("propagate movie.tif --labels keys.tif --ids 1 -o tracks.tif")
    before = tree()

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(reporting.Reporter, "stage", lambda _, name, *more: interrupt if stage in name else None)
    assert main(shlex.split("propagate movie.tif --labels keys.tif -o tracks.tif")) == 130
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert tree() == before


@pytest.mark.parametrize("terminal", [True, False])
def test_bars_show_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    run("measure movie.tif --labels keys.tif -o table.csv")
    shown = capsys.readouterr().err
    assert "Measuring" in shown if terminal else not shown


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("segment --help", "numpy"),
        ("measure movie.tif --labels keys.tif -o table.csv", "torch sklearn maxflow dask"),
        ("segment image.tif --points points.csv --edges step --passes 0 -o cells.tif", "torch dask pandas zarr"),
    ],
)
def test_a_command_imports_only_what_it_needs(line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "napari_fixseg", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +(\w+)", log))
    assert "argparse" in loaded
    assert not loaded & {"napari", "qtpy", "PyQt6", "distributed", *unwanted.split()}


def test_options_are_the_functions_keywords_and_have_no_defaults_of_their_own():
    (commands,) = (one.choices for one in build()._actions if isinstance(one, argparse._SubParsersAction))
    from_files = {"image", "images", "stack", "channel_axis", "channel_names", "progress", "flow", "settings"}
    for name in ("segment", "find", "propagate", "refine", "train", "measure"):
        keywords = set(inspect.signature(getattr(fs, name)).parameters) - from_files
        keywords = {"labels" if one == "examples" else one for one in keywords - {"confidences"}}
        if name == "segment":
            keywords = keywords - {"ids"} | {setting.name for setting in fields(fs.CutSettings)}
        defaults = {action.dest: action.default for action in commands[name]._actions}
        assert keywords <= defaults.keys()
        assert set(defaults.values()) == {argparse.SUPPRESS}
    assert ("learned", *FILTERS) == EDGE_NAMES


def test_the_demo_says_when_qt_is_missing(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "qtpy.QtWidgets", None)
    assert main(["demo"]) == 1
    (said,) = capsys.readouterr().err.splitlines()
    assert "napari-fixseg[qt]" in said


def test_the_manuals_examples_run(monkeypatch):
    monkeypatch.setattr(batch, "_run", lambda jobs, *_: ((job, batch.attempt(job, 1, None)) for job in jobs))
    for folder, copied in (("movies", "movie.tif"), ("keys", "keys.tif")):
        Path(folder).mkdir()
        Path(folder, "a.tif").write_bytes(Path(copied).read_bytes())
    manual = (Path(__file__).parents[1] / "docs/command-line.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).splitlines():
        run(line.removeprefix("napari-fixseg "))
    assert [len(pd.read_csv(table)) for table in ("cells.csv", "tables/a.csv")] == [12, 3]
    assert Path("01_RES/mask003.tif").exists()


def test_whole_cells_are_followed_by_going_along_z_and_then_through_time(discs):
    save("4d.tif", np.stack([discs.movie(3)] * 2, 1), "TZYX")
    tifffile.imwrite("plane.tif", discs.labels())
    run("propagate 4d.tif --labels plane.tif --frame 0 --slice 1 --along-z -o first.tif")
    run("propagate 4d.tif --labels first.tif --no-along-z -o all.tif")
    assert [discs.ids(plane, t) for t, volume in enumerate(read("all.tif")) for plane in volume] == 6 * [[1, 2, 3]]
