import numpy as np
import pytest
import torch
from pictures import disc, iou, moving, noisy, only
from scipy import ndimage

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
        ({"complete": [True, False]}, "complete has 2 values"),
        ({"seconds": 0}, "seconds must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fs.train(**{"images": np.eye(30), "labels": np.ones((30, 30), int)} | arguments)


def test_a_complete_image_teaches_what_to_find_without_examples(clock):
    image, labels = field(0)
    other, truth = field(1)
    model = fs.train(image, labels, complete=True, seconds=90)
    assert model.finds_alone
    assert model.report["find"]["before"] < 0.1 < 0.8 < model.report["find"]["after"]
    assert iou(fs.find(other) > 0, truth > 0) < 0.5
    for zoom in (1, 0.6, 1.7):  # the size is judged anew on each image
        found = fs.find(ndimage.zoom(other, zoom, order=1), model=model)
        assert found.max() == 20
        assert iou(found > 0, ndimage.zoom(truth, zoom, order=0) > 0) > 0.8
    assert not fs.find(noisy(np.zeros((200, 200))), model=model).any()
    assert not fs.Model.load(SHIPPED).finds_alone


def test_only_the_images_that_are_called_complete_are_taken_for_it(monkeypatch):
    (image, labels), seen = field(0), []
    monkeypatch.setattr("napari_fixseg.timelapse.training.teach", lambda _, scenes, *__: seen.extend(scenes))
    fs.train([image, image[:72]], [labels * (labels == 9), labels[:72]], complete=[False, True])
    assert [len(scene.boxes) for scene in seen] == [5]


def test_gradients_that_stay_broken_are_an_error():
    net = torch.nn.Linear(1, 1)
    optimiser = teach.Optimiser(net, 0.1)
    with pytest.raises(FloatingPointError, match="not finite"):
        [optimiser.step(lambda: net.weight.sum() * torch.nan, 1) for _ in range(5)]
