import json
import pickle

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from pictures import disc, iou, moving, noisy, only

import napari_fixseg as fs
from napari_fixseg.nets.model import SHIPPED
from napari_fixseg.training import teach
from napari_fixseg.training.examples import as_planes, gather

CENTRES = [(40 + 64 * row, 40 + 64 * col) for row in range(4) for col in range(5)]


def field(seed):
    """Spots, and the labels of a user who counts a wide rim round each as part of it."""
    labels = sum(label * disc((272, 336), centre, 19) for label, centre in enumerate(CENTRES, 1))
    return noisy(sum(disc((272, 336), centre, 10) for centre in CENTRES), seed=seed), labels


@pytest.fixture
def clock(monkeypatch):
    """Makes each step of learning take a second and all else none, so that no result depends on the machine."""
    steps, step = [], teach.Optimiser.step
    monkeypatch.setattr(teach.Optimiser, "step", lambda *arguments: (steps.append(1), step(*arguments))[1])
    monkeypatch.setattr(teach._Course, "elapsed", property(lambda _: len(steps)))


def test_teaching_learns_the_users_objects_and_leaves_the_earlier_model_alone(clock, tmp_path):
    image, labels = field(0)
    other, truth = field(1)
    before = fs.segment(other, CENTRES[-1:])
    model = fs.train([image], [labels * (labels <= 17)], seconds=70)
    assert iou(before, truth == 20) < 0.5 < 0.8 < iou(fs.segment(other, CENTRES[-1:], model=model), truth == 20)
    assert np.array_equal(fs.segment(other, CENTRES[-1:]), before)
    assert (model.report["objects"], model.report["held_back"]) == (17, 3)
    assert model.report["segment"]["before"] < 0.5 < 0.8 < model.report["segment"]["after"]
    assert model.report["segment"]["steps"] + model.report["timelapse"]["steps"] == 70

    model.save(path := tmp_path / "model.safetensors")
    assert fs.Model.load(path).report == model.report
    for run in (
        lambda m: fs.segment(other, CENTRES[:2], model=m),
        lambda m: fs.refine(other[None], truth[None], model=m),
    ):
        assert np.array_equal(run(path), run(model))
    assert fs.train(image, labels, seconds=2, model=path).report["segment"]["before"] > 0.8


def test_a_network_that_got_worse_is_not_kept(clock, monkeypatch):
    monkeypatch.setattr(teach, "RATE", 1.0)
    movie, truth = moving([[(40, 40), (42, 44)]])
    model = fs.train(movie, truth, seconds=10, movie=True)
    assert model.report["segment"]["after"] < model.report["segment"]["before"]
    assert model.fingerprint == fs.Model.load(SHIPPED).fingerprint


def test_stop_ends_the_teaching(clock):
    def stop(done, total, loss):
        if done == 3:
            raise fs.Stop

    report = fs.train(*field(0), seconds=1000, progress=stop).report
    assert (report["segment"]["steps"], report["timelapse"]["steps"]) == (3, 0)


def test_of_tracks_only_the_keyframes_are_learnt_from(monkeypatch):
    movie, truth = moving([[(40, 40 + t) for t in range(5)]])
    tracks, seen = fs.propagate(movie, only(truth, 0)), []
    tracks.labels[3, 40, 60:64] = 1
    monkeypatch.setattr("napari_fixseg.timelapse.training.teach", lambda samples, *_: seen.extend(samples))
    fs.train(movie, tracks)
    assert [np.count_nonzero(sample.scene.labels) for sample in seen] == tracks.labels[[0, 3]].sum((1, 2)).tolist()


def test_large_images_and_ids_are_taken_in_parts():
    labels = np.zeros((3000, 1200), np.int64)
    labels[10:20, 10:20], labels[2900:2930, 1100:1110] = 65535, 2**31 - 1
    samples = gather(as_planes(labels > 0, None, ""), as_planes(labels, None, ""), False, None)
    assert [np.count_nonzero(one.scene.image[one.scene.labels == one.label]) for one in samples] == [100, 300]
    assert max(len(one.scene.labels) for one in samples) < 1600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": np.zeros((30, 30), int)}, "nothing to learn from"),
        ({"labels": np.ones((30, 31), int)}, r"has shape \(30, 31\)"),
        ({"labels": np.ones((2, 30, 30), int)}, "1 images but 2 label images"),
        ({"seconds": 0}, "seconds must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fs.train(**{"images": np.eye(30), "labels": np.ones((30, 30), int)} | arguments)


def test_foreign_and_damaged_files_are_refused(tmp_path):
    with safetensors.safe_open(SHIPPED, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load_file(SHIPPED)
    name = next(name for name in tensors if name.endswith("conv.weight"))
    huge = json.loads(metadata["about"]) | {"clicks": {"extent": [10**6] * 4}}
    save = safetensors.torch.save
    cases = [
        (pickle.dumps({"weights": 1}), "not a model file"),
        (SHIPPED.read_bytes()[:-100], "damaged"),
        (save({"x": torch.ones(1)}), "another program's"),
        (save(tensors, metadata | {"version": "4"}), "needs a newer napari-fixseg"),
        (save(tensors | {name: tensors[name] * torch.nan}, metadata), "not finite"),
        (save(tensors, metadata | {"about": json.dumps(huge)}), "damaged"),
    ]
    for content, message in cases:
        (path := tmp_path / "model.safetensors").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            fs.Model.load(path)
    with pytest.raises(ValueError, match="No such file"):
        fs.Model.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.safetensors").write_text("earlier")

    def half_written(draft, content):
        draft.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(type(path), "write_bytes", half_written)
    with pytest.raises(OSError, match="disk full"):
        fs.Model.load(SHIPPED).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_shipped_weights_are_under_twenty_megabytes():
    assert SHIPPED.stat().st_size < 20e6
