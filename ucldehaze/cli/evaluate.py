"""Score this dehazer, or any tool's saved results, on a directory of hazy images."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from ucldehaze import __version__
from ucldehaze.atomic import write_atomically
from ucldehaze.cli.common import (
    Arguments,
    Parser,
    add_correction_options,
    add_device_option,
    add_model_option,
    handle_cli_errors,
    parse_positive_int,
    silence_codecs,
)
from ucldehaze.errors import DehazeError
from ucldehaze.evaluate.metric_names import METRIC_GROUPS, METRICS, PAPER_METRICS, REFERENCE_METRICS
from ucldehaze.options import Correction


def _build_parser() -> Parser:
    parser = Parser("ucldehaze-eval", __doc__)
    add = parser.add_argument
    add("directory", type=Path, metavar="HAZY_DIR", help="hazy images, or a directory with hazy/ beside gt/ or clear/")
    add("--clear", type=Path, metavar="DIR", help="haze-free references, matched by name")
    method = parser.add_mutually_exclusive_group()
    add_model_option(method)
    method.add_argument("--results", type=Path, metavar="DIR", help="score these saved results instead")
    add_correction_options(parser)
    add(
        "--metrics",
        type=_parse_metrics,
        metavar="NAMES",
        help="comma-separated keys, or paper, effects or all (default: paper)",
    )
    add("--json", type=Path, metavar="FILE", help="write every score; by default, of all metrics")
    add("--csv", type=Path, metavar="FILE", help="write one row per image")
    add("--report", type=Path, metavar="FILE.html", help="write a page with a before/after slider for each image")
    size = parser.add_mutually_exclusive_group().add_argument
    size("--resize", type=parse_positive_int, metavar="N", help="work at N x N; 256 is the paper's protocol")
    size("--longest", type=parse_positive_int, metavar="N", help="reduce images to at most N pixels per side")
    add("--niqe-model", type=Path, metavar="FILE", help="a model from --fit-niqe, or the NIQE authors' .mat file")
    add("--fit-niqe", type=Path, metavar="FILE", help="score nothing: fit a NIQE model to the directory's clear images")
    add_device_option(parser)
    return parser


@handle_cli_errors
def main(arguments: Arguments) -> int:
    """Run `ucldehaze-eval` and return its exit status."""
    parser = _build_parser()
    args = parser.parse_args(arguments)
    correction = Correction(args.strength, args.white_balance)
    if args.results and correction != Correction():
        parser.error("--strength and --white-balance are for a model: saved --results are scored as they are")

    from ucldehaze.evaluate import report
    from ucldehaze.evaluate.niqe import BUNDLED_MODEL_PATH, NiqeModel
    from ucldehaze.evaluate.pairing import find_paired_directories, list_images
    from ucldehaze.evaluate.scoring import ResizePolicy, score_directory
    from ucldehaze.files import read_rgb

    silence_codecs()
    _validate_outputs([path for path in (args.json, args.csv, args.report, args.fit_niqe) if path])
    if args.fit_niqe:
        NiqeModel.fit(map(read_rgb, list_images(args.directory))).save(args.fit_niqe)
        return 0
    hazy_directory, reference_directory = find_paired_directories(args.directory) or (args.directory, None)
    if not (reference_directory := args.clear or reference_directory) and set(args.metrics or METRICS) <= set(
        REFERENCE_METRICS
    ):
        raise DehazeError(f"{', '.join(args.metrics)} cannot be computed without references: pass --clear")
    method, estimate_score, description = _load_method(args, correction)
    results = score_directory(
        hazy_directory,
        method,
        reference_directory=reference_directory,
        resize=ResizePolicy(args.resize, args.longest),
        # Programs that read the JSON expect every key.
        metrics=args.metrics or (METRICS if args.json or args.report else PAPER_METRICS),
        niqe_model=NiqeModel.load(args.niqe_model or BUNDLED_MODEL_PATH),
        with_previews=bool(args.report),
        estimate_score=estimate_score,
    )
    print(report.render_text(results))
    for path, render in (
        (args.json, report.render_json),
        (args.csv, report.render_csv),
        (args.report, report.render_html),
    ):
        if path:
            write_atomically(path, render(results, description).encode(errors="replace"))
    return 0


def _parse_metrics(text: str) -> tuple[str, ...]:
    names = tuple(
        metric for name in text.lower().split(",") for metric in METRIC_GROUPS.get(name.strip(), [name.strip()])
    )
    if unknown_names := [name for name in names if name not in METRICS]:
        raise argparse.ArgumentTypeError(
            f"expected any of {', '.join([*METRIC_GROUPS, *METRICS])}, got {unknown_names[0]!r}"
        )
    return names


def _validate_outputs(paths: list[Path]) -> None:
    from ucldehaze.batch.job import validate_replaceable
    from ucldehaze.files.formats import is_image

    for path in paths:
        validate_replaceable(path, overwrite=True)
        if is_image(path) or sum(path.resolve() == other.resolve() for other in paths) > 1:
            raise DehazeError(f"{path} is the name of an image or of another output: choose another")


def _load_method(args: argparse.Namespace, correction: Correction) -> tuple[Any, Any, str]:
    """Return the method to score, the function for the haze score if there is one, and a description."""
    if args.results:
        return args.results, None, f"the saved results in {args.results}"
    import torch

    from ucldehaze.dehazer import Dehazer

    dehazer = Dehazer.from_pretrained(args.model, device=args.device)
    if dehazer.has_estimate:
        torch.set_num_threads(1)  # the metrics use the cores
    description = f"{args.model or 'the bundled model'} at strength {correction.strength:g}"
    description += f" and white balance {correction.white_balance:g}" if correction.white_balance else ""
    return (
        partial(dehazer.dehaze, strength=correction.strength, white_balance=correction.white_balance),
        (lambda image: dehazer.estimate(image).score) if dehazer.has_estimate else None,
        f"{description}, in ucldehaze {__version__}",
    )
