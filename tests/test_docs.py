import re
from dataclasses import fields
from pathlib import Path

from napari.components import ViewerModel

import napari_fixseg as fs

SCRIPTING = (Path(__file__).parents[1] / "docs/scripting.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"viewer": ViewerModel()}
    for example in re.findall(r"```python\n(.*?)```", SCRIPTING, re.DOTALL):
        exec(example, names)
    assert names["again"][128, 128] == 1
    assert names["better"] in names["viewer"].layers


def test_the_table_of_settings_has_the_real_defaults():
    listed = {}
    for names, values in re.findall(r"^\| (`.*?`) \| ([\d., ]+) \|", SCRIPTING, re.MULTILINE):
        listed |= dict(zip(re.findall(r"\w+", names), map(float, values.split(",")), strict=True))
    assert listed == {setting.name: setting.default for setting in fields(fs.CutSettings)}
