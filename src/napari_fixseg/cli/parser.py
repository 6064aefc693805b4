"""The commands and their options. An option that is left out is not passed on, so the function's default holds."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from dataclasses import fields
from typing import NoReturn

from ..settings import FIND_THRESHOLD, TEACH_SECONDS, CutSettings

PROGRAM = "napari-fixseg"
TO_THE_END = 2**31 - 1  # the stop of `--frames 5:`
LABELS_OUT = "labels as .tif, .zarr or .png; ImageJ ROIs as .zip; a project as .fixseg"
PAIRING = (
    "In a file option, {name} stands for each input's name without its suffix, {folder} for its folder's name and "
    "{position} for each of its positions. With one of them in -o, the command runs as a batch that can be resumed."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See --help.\n")


def _from(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r}")
        return int(text)

    return count


def _span(text: str) -> range:
    if not (match := re.fullmatch(r"(\d*):(\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected START:STOP, such as 0:20, not {text!r}")
    return range(int(match[1] or 0), int(match[2] or TO_THE_END))


def _ids(text: str) -> list[int]:
    return [_from(1)(part.strip()) for part in text.split(",")]


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog=PROGRAM, description="Outline objects from points, follow them through movies, measure them.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("demo", help="open napari with a sample movie and the widgets")

    def command(name: str, text: str, source: str, paired: str, output: str) -> argparse.ArgumentParser:
        one = commands.add_parser(
            name, help=text, description=text, epilog=PAIRING, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        count = "*" if name == "measure" else "+"
        one.add_argument("inputs", nargs=count, metavar=source, help="a file, a folder of frames, or many of them")
        flag, metavar = ("--points", "CSV") if name == "segment" else ("--labels", "FILE")
        one.add_argument(flag, required=name != "find", metavar=metavar, help=f"{paired}, or a .fixseg project")
        one.add_argument("-o", "--out", "--output", required=True, action="append", help=output)
        if name != "measure":
            one.add_argument("--model", metavar="FILE", help="a taught model (default: the project's, or the shipped)")
        if name not in ("segment", "measure"):
            one.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU if there is one)")
        if name in ("propagate", "refine"):
            one.add_argument("--frames", type=_span, metavar="START:STOP", help="from 0, without STOP (default: all)")
            one.add_argument("--ids", type=_ids, metavar="1,2,3", help="the objects to work on (default: all)")
        text = "the stack is a volume, or TZYX goes a volume at a time (default: if the file has Z and no T)"
        one.add_argument("--along-z", action=argparse.BooleanOptionalAction, help=text)

        files = one.add_argument_group("files")
        files.add_argument("--overwrite", action="store_true", help="replace even a file that is no earlier result")
        files.add_argument("--axes", help="the input's axes, such as TCYX, where the file has them wrong or not at all")
        files.add_argument("--position", help="one position of a file that has several")
        for flag, axis in (("--frame", "time point"), ("--slice", "z plane")):
            text = f"the {axis}, from 0, of points or labels that do not say which"
            files.add_argument(flag, type=_from(0), metavar="N", help=text)
        run = one.add_argument_group("running")
        run.add_argument("--workers", type=_from(1), metavar="N", help="of a batch (default: one a GPU, or one a core)")
        run.add_argument("--threads", type=_from(1), metavar="N", help="of each worker (default: its share of cores)")
        run.add_argument("--scheduler", metavar="ADDRESS", help="run a batch on this dask cluster")
        run.add_argument("--debug", action="store_true", help="show tracebacks and the libraries' warnings")
        return one

    again = "; repeat it for several"
    segment = command("segment", "outline the object at each point", "IMAGE", "the points", LABELS_OUT + again)
    segment.add_argument("--units", choices=("pixels", "calibrated"), help="of the points, where both are possible")
    segment.add_argument("--labels", metavar="FILE", help="finished objects, which new ones keep out of")
    cut = segment.add_argument_group("settings", "Those saved with the points count, unless they are given here.")
    edges = cut.add_mutually_exclusive_group()
    edges.add_argument("--edges", help="learned (the default), step, 'bright line', 'dark line', or an edge map's file")
    edges.add_argument("--walls", metavar="FILE", help="painted labels to use as the edge map")
    for setting in fields(CutSettings):
        text = f"{setting.metadata['help']} (default: {setting.default:g})"
        cut.add_argument(f"--{setting.name.replace('_', '-')}", type=type(setting.default), metavar="N", help=text)

    find = command("find", "outline every object that is like the examples", "IMAGE", "examples", LABELS_OUT + again)
    text = f"the least confidence of a find, from 0 to 1 (default: {FIND_THRESHOLD:g})"
    find.add_argument("--threshold", type=float, metavar="T", help=text)

    tracked = f"{LABELS_OUT}; the Cell Tracking Challenge's layout as a folder NAME_RES{again}"
    command("propagate", "carry labels from their keyframes through a stack", "STACK", "the keyframes", tracked)
    command("refine", "improve the masks on each frame", "STACK", "the masks", tracked)

    train = command("train", "teach a model your sample", "IMAGE", "the examples", "the model, as .safetensors")
    train.add_argument("--seconds", type=float, metavar="S", help=f"the time budget (default: {TEACH_SECONDS})")
    train.add_argument("--movie", action="store_true", help="an id means the same object on each frame of a file")
    train.add_argument(
        "--complete", action="store_true", help="every object is labelled, so that find needs no examples"
    )

    measure = command("measure", "tabulate each object on each frame", "IMAGE", "the objects", "the table, as .csv")
    scale = measure.add_argument_group("calibration", "By default that of the image, or else of the labels.")
    text = "a pixel's size: one number, or Y,X, or Z,Y,X"
    scale.add_argument("--spacing", type=_spacing, metavar="SIZE", help=text)
    scale.add_argument("--unit", help="of the spacing, such as um")
    scale.add_argument("--interval", type=float, metavar="TIME", help="between frames")
    scale.add_argument("--time-unit", help="of the interval, such as s")
    return parser


def _spacing(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 0.5 or 2,0.5,0.5, not {text!r}") from None
