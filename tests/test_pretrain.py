import sys
from collections import defaultdict

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from pictures import disc, iou, noisy

import napari_fixseg as fs
from napari_fixseg.nets import pretrain
from napari_fixseg.nets.grouping import group
from napari_fixseg.nets.model import as_model
from napari_fixseg.training import shipped
from napari_fixseg.training.episodes import as_it_is, episode
from napari_fixseg.training.flows import UNIT, target_of
from napari_fixseg.training.scenes import populations, procedural
from napari_fixseg.training.scenes.scene import Scene, reframed


@pytest.mark.parametrize("kind", procedural.KINDS)
def test_every_look_shows_its_objects(kind):
    _, arrange, radii, looks = kind
    layout = arrange(np.random.default_rng(1), 160, radii[0] * 1.5)
    for look in dict.fromkeys(looks):
        scene = procedural.draw(np.random.default_rng(2), layout, look)
        shifted = procedural.draw(np.random.default_rng(2), layout._replace(labels=np.roll(layout.labels, 9, 0)), look)
        assert scene.boxes
        assert np.isfinite(scene.image).all()
        assert np.abs(scene.image - shifted.image).mean() > 1e-4


@pytest.mark.parametrize("seed", range(8))
def test_reframing_keeps_the_label_on_its_object(seed):
    labels = disc((90, 120), (30, 80), 12).astype(np.uint16)
    view = reframed(np.random.default_rng(seed), Scene(labels[..., None].astype("f4"), labels), 1, 1.5, 0.1)
    assert view.image[view.labels == 1].mean() > 0.95
    assert 0.6 < (view.labels == 1).sum() / labels.sum() / 1.5**2 < 1.6


def test_flows_lead_round_a_bend_and_part_objects_that_touch():
    rows, cols = np.indices((64, 96))
    away = np.hypot(rows - 30, cols - 30)
    labels = (
        ((np.abs(away - 20) < 5) & (cols < 44))
        + 2 * ((np.abs(away - 11) <= 4) & (cols < 36))
        + 3 * disc((64, 96), (30, 75), 9)
    )
    truth = torch.from_numpy(
        target_of(Scene(np.zeros((64, 96, 1), "f4"), labels.astype(np.uint16))).truth / 1.0
    ).float()
    found = group((truth[None, ..., 0] > 0) * 20.0 - 10, truth[None, ..., 1:].permute(0, 3, 1, 2) / UNIT - 1).painted(
        (64, 96)
    )
    assert found.max() == 3
    assert all(max(iou(found.numpy() == i, labels == label) for i in (1, 2, 3)) > 0.97 for label in (1, 2, 3))


@pytest.mark.parametrize("seed", range(8))
def test_an_episode_turns_the_flows_with_the_picture(seed):
    labels = disc((200, 200), (90, 110), 20).astype(np.uint16)
    target = target_of(Scene(labels[..., None].astype("f4"), labels))
    inputs, cover, truth, examples = episode(np.random.default_rng(seed), target, 96, as_it_is, True, 18)
    inside = truth[0, ..., 0] == 1
    assert examples[0, 0] == 1
    assert np.sqrt(inside.sum()) == pytest.approx(18, rel=0.1)
    assert iou(inside, cover[0] > 0.5) > 0.9 < iou(inside, inputs[0, 0] > inputs[0, 0].max() * 0.7)
    inward = (np.argwhere(inside).mean(0) - np.argwhere(inside))[:, ::-1]
    agreement = ((truth[0, inside, 1:] / UNIT - 1) * inward).sum() / np.hypot(*inward.T).sum()
    assert agreement > 0.97


@pytest.mark.parametrize("seed", range(12))
def test_every_population_has_objects_to_learn_from(seed):
    for scene, _ in populations.generate(np.random.default_rng(seed)):
        assert np.isfinite(scene.image).all()
        assert scene.image.shape[:2] == scene.labels.shape
        assert len(scene.boxes) > 1


def test_the_training_command_learns_and_resumes(tmp_path, monkeypatch):
    labels = disc((60, 60), (30, 30), 12).astype(np.uint16)
    for folder, picture in (("images", (100 + 80 * noisy(labels)).astype(np.uint8)), ("labels", labels)):
        (tmp_path / "data/discs" / folder).mkdir(parents=True)
        iio.imwrite(tmp_path / "data/discs" / folder / "one.png", picture)
    losses, step = defaultdict(list), shipped.Optimiser.step

    def recorded(optimiser, lesson, share):
        losses[sum(map(torch.numel, optimiser.parameters))].append(step(optimiser, lesson, 1.0))
        return 0.0

    monkeypatch.setattr(shipped.Optimiser, "step", recorded)
    # Few steps show learning only on this one easy picture.
    for name, value in (
        ("shipped.BATCH", 8),
        ("shipped.CHECKED_OBJECTS", 1),
        ("shipped.PROCEDURAL_MOVIES", 0),
        ("scenes.corpus.REAL_SHARE", 1),
        ("curriculum.REAL_SHARE", 1),
        ("curriculum.SIDE", 64),
    ):
        monkeypatch.setattr(f"napari_fixseg.training.{name}", value)
    for count in ("2", "16"):
        steps = [f"--{net}-steps={count}" for net in ("click", "guided", "finder")]
        monkeypatch.setattr(
            sys, "argv", ["pretrain", str(tmp_path / "data"), str(tmp_path), *steps, "--finder-batch=2"]
        )
        pretrain.main()
    assert [len(some) for some in losses.values()] == [16, 16, 16]
    assert all(np.mean(some[-4:]) < 0.6 * some[0] for some in losses.values())
    assert fs.Model.load(tmp_path / "small.safetensors").fingerprint != as_model(None).fingerprint
