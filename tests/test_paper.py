"""The paper configuration of the guided network, and its recipe."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import disc, iou, moving, only
from scipy import ndimage

import napari_fixseg as fs
from napari_fixseg.features.colour import standardise, three_channels
from napari_fixseg.features.window import Patch
from napari_fixseg.nets.paper import PaperNet, window_inputs
from napari_fixseg.nets.pspnet import colour_coded, resnet_shape
from napari_fixseg.nets.unet import for_inference
from napari_fixseg.training import fit, recipe, teach
from napari_fixseg.training.augment import Frame, augmented

transformers = pytest.importorskip("transformers")

TINY = {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 8, 16, 16], "embedding_size": 8, "layer_type": "basic"}
NARROW = {"width": 32, "branch": 32, "side": 128}
TAPS = {"taps": (4, 4, 8, 8), "motion_taps": (4, 4, 4, 4)}
PATH = [(40 + t, 40 + 3 * t) for t in range(5)]


def tiny(**changes):
    torch.manual_seed(0)
    return PaperNet({"appearance": TINY, "motion": TINY} | NARROW | changes).eval()


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    torch.manual_seed(0)
    transformers.ResNetModel(transformers.ResNetConfig(**TINY)).save_pretrained(folder := tmp_path_factory.mktemp("r"))
    return folder


def train(model, steps, **options):
    """Each step takes a second and all else none, so that no result depends on the machine."""
    done, step = [], fit.Optimiser.step
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit.Optimiser, "step", lambda *arguments: (done.append(1), step(*arguments))[1])
        patch.setattr(teach._Course, "elapsed", property(lambda _: len(done)))
        return fs.train(*moving([PATH]), movie=True, model=model, seconds=steps, **options)


@pytest.fixture(scope="module")
def trained(resnet):
    torch.manual_seed(0)
    return train(fs.Model.paper(weights=resnet, **NARROW), 110)


def test_the_full_size_has_the_layers_of_the_paper():
    with torch.device("meta"):
        net = PaperNet({"appearance": resnet_shape(101), "motion": resnet_shape(101)})
        rgb = torch.empty(2, 3, 480, 864)
        for encoder in net.encoders:
            assert sum(p.numel() for p in encoder.resnet.parameters()) == 42_500_160  # ResNet-101 less its classifier
            assert encoder(encoder.stages(rgb)).shape == (2, 512, 60, 108)
        assert net.segment(rgb, rgb[:, :2], rgb[:, :1]).shape == (2, 1, 60, 108)
    for branch in net.foreground, net.background:
        assert [(c.conv.out_channels, c.conv.dilation[0]) for c in branch] == [(256, 1), (256, 2), (256, 4), (128, 8)]
    assert [c.conv.out_channels for c in net.decoder] + [net.last.out_channels] == [128, 64, 64, 1]


def test_dilation_keeps_what_the_pretrained_weights_compute(resnet):
    encoder, rgb = fs.Model.paper(weights=resnet, **NARROW).guided.encoders[0], torch.rand(1, 3, 96, 96)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    strided = transformers.ResNetModel.from_pretrained(resnet)((rgb - mean) / spread).last_hidden_state
    torch.testing.assert_close(encoder.stages(rgb)[-1][..., ::4, ::4], strided, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("taps", [{}, TAPS])
def test_only_the_guided_variant_heeds_the_guide(taps):
    rgb, flow, guide = torch.rand(1, 3, 64, 128), torch.randn(1, 2, 64, 128), torch.zeros(1, 1, 64, 128)
    nets = {name: tiny(guidance=name, **taps) for name in ("split", "NG1", "NG2")}
    heeds = [not torch.equal(*(net.segment(rgb, flow, g) for g in (guide, 1 - guide))) for net in nets.values()]
    assert heeds == [True, False, False]
    split, first, second = (sum(p.numel() for p in net.parameters()) for net in nets.values())
    assert first < split == second
    folded = for_inference(nets["split"])
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(*(n.segment(rgb, flow, guide) for n in (folded, nets["split"])), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [64, 96, 192])
def test_windows_of_any_size_get_an_object_and_no_seam(size):
    logits = tiny(**TAPS)(torch.randn(17, 18, size, size))
    assert logits.shape == (17, 2, size, size)
    assert logits[:, 1].sigmoid().max() < 1e-6 < logits[:, 0].std()


def test_a_window_gives_its_colours_back():
    patch = Patch(np.random.default_rng(0).random((3, 16, 16), np.float32), np.ones((16, 16), bool))
    x = torch.zeros(1, 18, 16, 16)
    x[0, :3] = torch.from_numpy(three_channels(patch))
    np.testing.assert_allclose(window_inputs(x)[0][0], 0.45 + 0.35 * standardise(patch), atol=1e-5)


def test_flow_is_white_where_still_and_has_a_hue_for_each_direction():
    steps = torch.tensor([[0, 4, -4, -2, 2], [0, 0, 0, 12**0.5, 0]]).repeat_interleave(8, 1)
    colours = colour_coded(steps[None, :, None].expand(1, 2, 8, 40))[0, :, 0, ::8].T
    np.testing.assert_allclose(colours, [[1, 1, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0], [1, 0.5, 0.5]], atol=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(-9, 9), st.integers(-9, 9))
def test_augmented_flow_still_leads_to_the_next_mask(seed, right, down):
    masks = np.dstack([disc((96, 96), c, 8) for c in ((48, 48), (48 + down, 48 + right))]).astype(np.float32)
    frame = Frame(masks[..., [0, 0, 0]], np.full((96, 96, 2), (right, down), np.float32), masks)
    image, flow, masks = augmented(np.random.default_rng(seed), frame, (64, 80), np.array([47, 50]), (0.8, 1.3))
    seen, now, then = (np.array(ndimage.center_of_mass(one)) for one in (image[..., 0], masks[..., 0], masks[..., 1]))
    np.testing.assert_allclose([seen, now + flow[32, 40, ::-1]], [now, then], atol=0.2)


def test_the_schedules():
    assert [fit.stepped(epoch / 20) for epoch in (0, 4, 5, 10, 19)] == pytest.approx([1, 1, 0.1, 0.01, 0.001])
    assert [fit.poly(done) for done in (0, 0.5, 1)] == pytest.approx([1, 0.536, 0], abs=1e-3)


def test_the_last_stage_leaves_the_encoders_alone_and_keeps_its_best_epoch():
    net, x, seen, scores = tiny(), torch.rand(2, 6, 64, 64), [], iter([0.2, 0.9, 0.5, 0.4])
    before = {name: tensor.clone() for name, tensor in net.state_dict().items()}

    def lesson():
        return recipe.cross_entropy(net.segment(*x.split([3, 2, 1], 1)), x[:, 5:])

    def score():
        seen.append(net.last.weight.clone())
        return next(scores)

    assert recipe.train_rest(net, net.encoders, lesson, np.arange(4) / 4, print, score, checks=4) == 0.9
    assert [torch.equal(net.last.weight, one) for one in seen] == [False, True, False, False]
    for name, tensor in net.state_dict().items():
        assert torch.equal(tensor, before[name]) == name.startswith(("appearance.0.", "motion.0.")), name


def test_a_trained_model_refines_and_propagates(trained):
    movie, truth = moving([PATH])
    report = trained.report["timelapse"]
    assert report["improved"]
    assert min(report["stages"]) > 10
    rough = np.roll(truth, 4, 2)
    assert iou(fs.refine(movie, rough, model=trained), truth) > iou(rough, truth) + 0.1
    tracks = fs.propagate(movie, only(truth, 0), model=trained)
    assert iou(tracks.labels[-1], truth[-1]) > 0.7
    assert tracks.labels.max() == 1
    assert np.array_equal(fs.segment(movie[0], PATH[:1], model=trained), fs.segment(movie[0], PATH[:1]))


def test_a_saved_model_needs_no_download(trained, tmp_path):
    trained.save(path := tmp_path / "paper.safetensors")
    code = f"import napari_fixseg as fs; print(fs.Model.load({str(path)!r}).fingerprint)"
    empty = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=empty)) == trained.fingerprint
    movie, truth = moving([PATH])
    assert np.array_equal(fs.refine(movie, truth, model=path), fs.refine(movie, truth, model=trained))


def test_a_file_says_which_extra_it_needs(trained, tmp_path, monkeypatch):
    trained.save(path := tmp_path / "model.safetensors")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ValueError, match=r"napari-fixseg\[paper\]"):
        fs.Model.load(path)


def test_a_model_that_was_stopped_before_its_last_stage_is_refused(resnet):
    def stop(*_):
        raise fs.Stop

    model = train(fs.Model.paper(weights=resnet, **NARROW), 100, progress=stop)
    assert (model.report["timelapse"]["stages"], model.report["timelapse"]["improved"]) == ([1, 0, 0], False)
    with pytest.raises(ValueError, match="untrained"):
        fs.refine(*moving([PATH]), model=model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"depth": 20}, "depth must be"),
        ({"guidance": "NG3"}, "guidance must be"),
        ({"side": 100}, "side must be"),
        ({"branch": 48}, "branch must be"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fs.Model.paper(**arguments)


def test_a_folder_without_a_resnet_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ValueError, match="holds no ResNet"):
        fs.Model.paper(weights=tmp_path)


def test_the_example_in_the_docs_runs(resnet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked, small = [], fs.Model.paper(weights=resnet, **NARROW)
    monkeypatch.setattr(fs.Model, "paper", lambda depth: asked.append(depth) or small)
    monkeypatch.setattr(teach._Course, "clock", lambda *_: iter([0]))
    monkeypatch.setattr(teach, "guided_scores", lambda *_: np.ones(1))
    page = (Path(__file__).parents[1] / "docs/paper.md").read_text(encoding="utf-8")
    names = dict(zip(("movie", "labels"), moving([PATH]), strict=True))
    exec(page.split("```python")[1].split("```")[0], names)
    assert (asked, names["model"].report["timelapse"]["stages"]) == ([101], [1, 1, 1])
    assert np.array_equal(names["tracks"].labels, names["labels"])
