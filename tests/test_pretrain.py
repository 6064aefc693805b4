import sys

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from pictures import disc, noisy

import napari_fixseg as fs
from napari_fixseg.nets import pretrain
from napari_fixseg.training import shipped
from napari_fixseg.training.scenes import procedural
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


def test_the_training_command_makes_a_model_and_resumes(tmp_path, monkeypatch):
    labels = disc((60, 60), (30, 30), 12).astype(np.uint16)
    for folder, picture in (("images", (100 + 80 * noisy(labels)).astype(np.uint8)), ("labels", labels)):
        (tmp_path / "data/discs" / folder).mkdir(parents=True)
        iio.imwrite(tmp_path / "data/discs" / folder / "one.png", picture)
    monkeypatch.setattr(shipped, "BATCH", 8)
    monkeypatch.setattr(shipped, "CHECKED_OBJECTS", 1)
    for steps in ("1", "2"):
        folders = [str(tmp_path / "data"), str(tmp_path)]
        monkeypatch.setattr(
            sys,
            "argv",
            [
                "pretrain",
                *folders,
                "--click-steps",
                steps,
                "--guided-steps",
                "1",
                "--finder-steps",
                "1",
                "--finder-batch",
                "1",
            ],
        )
        pretrain.main()
    assert torch.load(tmp_path / "clicks.pt")["net"]["outline.0.stem.norm.num_batches_tracked"] == 2
    assert fs.segment(noisy(labels), [[30, 30]], model=tmp_path / "small.safetensors")[30, 30] == 1
