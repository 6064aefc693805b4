"""Asking for a file's name, and other questions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from napari.utils.history import get_open_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from ..document.storage import Conflict, SaveJob
from ..io.project import SUFFIX
from ..layers.files import plan_save
from ..layers.view import View

Button = QMessageBox.StandardButton
WITH_IMAGE = f"Project with a copy of the image (*{SUFFIX})"
PROJECTS = {f"Project (*{SUFFIX})": SUFFIX, WITH_IMAGE: SUFFIX}


def project_path(view: View | None) -> Path:
    """Where the image's project is, or else would be: beside its file. Every dialog starts there."""
    folder = Path(get_open_history()[0])
    if view is None:
        return folder / "untitled"
    file, link, name = view.document.file, view.document.link, re.sub(r'[\\/:*?"<>|]', "_", view.image.name)
    return file.path if file else (link.paths[0].parent if link else folder) / f"{name}{SUFFIX}"


def question(parent: QWidget, title: str, text: str, buttons: Button, default: Button) -> int:
    box = QMessageBox(QMessageBox.Icon.Question, title, text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(default)
    answer = box.exec()
    box.deleteLater()
    return answer


def _chosen(dialog: QFileDialog) -> tuple[Path | None, str]:
    accepted, files, kind = dialog.exec(), dialog.selectedFiles(), dialog.selectedNameFilter()
    dialog.deleteLater()
    return Path(files[0]) if accepted else None, kind


def ask_to_read(parent: QWidget, title: str, view: View | None, kind: str) -> Path | None:
    dialog = QFileDialog(parent, title, str(project_path(view).parent), f"{kind};;All files (*)")
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    return _chosen(dialog)[0]


def ask_to_write(
    parent: QWidget, title: str, view: View, kinds: Mapping[str, str], ending: str
) -> tuple[Path | None, str]:
    """A path, and which of `kinds` was chosen. Each has a suffix, for a name that ends in none of their patterns."""
    start = project_path(view)
    dialog = QFileDialog(parent, title, str(start.parent), ";;".join(kinds))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # asked below, once the name has its suffix
    dialog.selectFile(start.stem + ending)
    path, kind = _chosen(dialog)
    if path and path.suffix.lower() not in re.findall(r"\*(\.\w+)", " ".join(kinds)):
        path = path.with_name(path.name + kinds[kind])
    if path and path.exists():
        answer = question(parent, "Replace?", f"Replace {path.name}?", Button.Yes | Button.No, Button.No)
        return path if answer == Button.Yes else None, kind
    return path, kind


def ask_to_save(parent: QWidget, view: View, *, anew: bool = False) -> SaveJob | None:
    """A name is asked for only the first time, or `anew`; and leave to replace a file that holds other work."""
    path: Path | None
    if (file := view.document.file) and not anew:
        path, embed = file.path, file.embed
    else:
        path, kind = ask_to_write(parent, "Save the project", view, PROJECTS, SUFFIX)
        embed = kind == WITH_IMAGE or None
    try:
        return plan_save(view, path, embed=embed) if path else None
    except Conflict as conflict:
        text = f"{conflict} Replace it all the same? It is then kept beside the new one, under another name."
        if path is None or question(parent, "Replace?", text, Button.Yes | Button.No, Button.No) != Button.Yes:
            return None
        return plan_save(view, path, embed=embed, overwrite=True)
