import json
import pickle
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

import napari_fixseg as fs
from napari_fixseg.nets.model import SHIPPED

DATA = Path(__file__).with_name("data")


def contents(path):
    with safetensors.safe_open(path, "pt") as file:
        return safetensors.torch.load_file(path), file.metadata()


@pytest.mark.parametrize(("version", "fingerprint", "spread"), [(1, 202848957, 0.108957), (2, 4131243839, 0.165213)])
def test_released_files_open_whole_and_are_saved_whole(version, fingerprint, spread, tmp_path):
    """The files, of tiny untrained networks, and the values are from the release that wrote these versions."""
    released, x = (
        fs.Model.load(DATA / f"model{version}.safetensors"),
        torch.arange(18 * 64 * 64.0).view(1, 18, 64, 64).sin(),
    )
    released.save(path := tmp_path / "again.safetensors")
    assert contents(path)[1]["version"] == "3"
    for model in released, fs.Model.load(path):
        assert (model.fingerprint, model.report, model.finds_alone) == (fingerprint, {"objects": 7}, False)
        assert torch.equal(model.finder.stem.conv.weight, fs.Model.load(SHIPPED).finder.stem.conv.weight)
        assert model.clicks.outline(x[:, :8]).std().item() == pytest.approx(0.064, rel=1e-4)
        assert model.guided(x)[:, 0].std().item() == pytest.approx(spread, rel=0.01)


def test_a_loaded_model_does_not_depend_on_its_file(tmp_path):
    fs.Model.load(DATA / "model1.safetensors").save(path := tmp_path / "model.safetensors")
    model = fs.Model.load(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert model.fingerprint == 202848957


@pytest.mark.parametrize("change", [{"side": 2**20}, {"width": 10**6}, {"motion": {"depths": [10**9] * 4}}])
def test_a_false_configuration_is_refused(change, tmp_path):
    tensors, metadata = contents(DATA / "model2.safetensors")
    about = json.loads(metadata["about"])
    for name, value in change.items():
        about["guided"]["paper"][name] = about["guided"]["paper"][name] | value if name == "motion" else value
    safetensors.torch.save_file(tensors, path := tmp_path / "false", metadata | {"about": json.dumps(about)})
    with pytest.raises(ValueError, match="Cannot load the model"):
        fs.Model.load(path)


def test_foreign_and_damaged_files_are_refused(tmp_path):
    tensors, metadata = contents(DATA / "model1.safetensors")
    whole = SHIPPED.read_bytes()
    name = next(name for name in tensors if name.endswith("conv.weight"))
    huge = json.loads(metadata["about"]) | {"clicks": {"extent": [10**6] * 4}}
    save = safetensors.torch.save
    cases = [
        (pickle.dumps({"weights": 1}), "not a model file"),
        (whole[:-100], "damaged"),
        (whole[:-9096] + bytes(4096) + whole[-5000:], "do not match their checksum"),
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
