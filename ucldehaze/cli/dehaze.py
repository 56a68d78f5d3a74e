"""Remove haze from images and videos. An input is never overwritten."""

import argparse
import csv
import gc
import glob
import os
import re
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ucldehaze.batch.job import STDIO_PATH, Effect, Url
from ucldehaze.cli.common import (
    Arguments,
    Parser,
    add_correction_options,
    add_device_option,
    add_model_option,
    handle_cli_errors,
    print_status,
    silence_codecs,
)
from ucldehaze.errors import DehazeError, format_error
from ucldehaze.escaping import escape_csv_formula
from ucldehaze.options import MAX_MEGAPIXELS, FileOptions

if TYPE_CHECKING:
    from ucldehaze.inference.runner import Runner

MAX_THREAD_COUNT = 8  # each holds a decoded image and its result
URL_PATTERN = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)


def _build_parser() -> Parser:
    parser = Parser("ucldehaze-cli", __doc__)
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="images, videos, directories, an rtsp:// or http(s):// video, or - for stdin",
    )
    add("-o", "--output", help="a file, a directory, or - for stdout (default: NAME_dehazed.EXT beside each input)")
    add("-r", "--recursive", action="store_true", help="scan subdirectories too, and mirror them in the output")
    add("--videos", action="store_true", help="include the videos in a directory")
    add_correction_options(parser)
    add("--mask", type=Path, metavar="FILE", help="an image that is white for the scene; the rest is left unchanged")
    add(
        "--input-range",
        type=_parse_range,
        metavar="MIN:MAX",
        help="the values of black and white, if the file omits them",
    )
    add("--series", choices=["timelapse", "survey"], help="smooth the estimate in name order, or use one for all")
    add("--measure", action="store_true", help="write no images, and print each file's haze as CSV")
    add("--quality", type=int, help="of lossy formats, from 1 to 100 (default: visually lossless)")
    add("--compare", action="store_true", help="write the input and the result side by side")
    add("--strip-metadata", action="store_true", help="keep only what is needed for display")
    add("--overwrite", action="store_true", help="replace outputs that exist")
    add("--max-megapixels", type=float, default=MAX_MEGAPIXELS, metavar="N", help="refuse more (default: %(default)s)")
    add_model_option(parser)
    add_device_option(parser)
    return parser


@handle_cli_errors
def main(arguments: Arguments) -> int:
    """Run `ucldehaze-cli` and return its exit status."""
    parser = _build_parser()
    args = parser.parse_args(arguments)
    if args.measure and (args.output or args.series):
        parser.error("--measure prints each file's own haze, and cannot be combined with -o or --series")
    args.inputs = [source for name in args.inputs for source in _expand_input(name)]
    has_url = any(isinstance(source, Url) for source in args.inputs)
    if has_url and (len(args.inputs) > 1 or args.series):
        parser.error("a URL must be the only input, and cannot be combined with --series")
    options = FileOptions(**{option.name: getattr(args, option.name) for option in fields(FileOptions)})
    silence_codecs()
    if args.measure:
        return _measure_files(args, options, has_url=has_url)
    if has_url or (len(args.inputs) == 1 and not args.inputs[0].is_dir() and not args.series):
        return _dehaze_single_file(args, options)
    return _dehaze_files(args, options)


def _parse_range(text: str) -> tuple[float, float]:
    try:
        minimum, maximum = map(float, text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected MIN:MAX, such as 0:4095, got {text!r}") from None
    return minimum, maximum


def _expand_input(name: str) -> list[Path | Url]:
    """Expand a glob, which Windows' shells leave to the program."""
    if URL_PATTERN.match(name):
        return [Url(name)]
    matches = [] if os.path.lexists(name) else sorted(glob.glob(name))  # noqa: PTH207  (`Path.glob` needs a directory)
    return [Path(match) for match in matches or [name]]


def _load_runner(args: argparse.Namespace, *, shares_cores: bool) -> Runner[Any]:
    gc.disable()  # scanning torch's objects during the import, and again at exit, takes half a second
    import cv2
    import torch

    from ucldehaze.dehazer import Dehazer

    gc.freeze()
    gc.enable()
    if shares_cores:  # with the threads of the codecs
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
    return Dehazer.from_pretrained(args.model, device=args.device).runner


def _dehaze_single_file(args: argparse.Namespace, options: FileOptions) -> int:
    from ucldehaze.batch.jobs import dehaze_single_file
    from ucldehaze.files.formats import is_video

    (source,) = args.inputs
    if (args.output == "-" or (source == STDIO_PATH and not args.output)) and sys.stdout.isatty():
        raise DehazeError("the result would be printed to the terminal: redirect stdout, or give -o a file name")
    shares_cores = isinstance(source, Path) and is_video(source)
    dehaze_single_file(source, args.output, lambda: _load_runner(args, shares_cores=shares_cores), options)
    return 0


def _dehaze_files(args: argparse.Namespace, options: FileOptions) -> int:
    from tqdm import tqdm

    from ucldehaze.batch.jobs import run_jobs
    from ucldehaze.batch.plan import ALREADY_DONE, list_inputs, plan_jobs
    from ucldehaze.batch.series import build_series

    output_directory = Path(args.output) if args.output else None
    listing = list_inputs(args.inputs, output_directory, recursive=args.recursive, videos=args.videos)
    jobs = plan_jobs(listing, output_directory, options)
    thread_count = min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)
    series = build_series(args.series, jobs, options, thread_count)
    for error in listing.errors:
        print_status(f"error: {format_error(error)}")
    effects, failure_count, done_count = Counter[Effect](), len(listing.errors), sum(job.is_done for job in jobs)
    results = run_jobs(jobs, lambda: _load_runner(args, shares_cores=True), options, series, thread_count)
    for result in tqdm(results, total=len(jobs) - done_count, unit="file", disable=None):
        if result.failure:
            failure_count += 1
            print_status(f"error: {result.failure}")
        else:
            effects[result.effect] += 1
    weak_note = f" ({effects[Effect.WEAK]} only weakly: try --strength 1.5)" if effects[Effect.WEAK] else ""
    counts = [f"{effects[Effect.FULL] + effects[Effect.WEAK]} dehazed{weak_note}"]
    if effects[Effect.NONE]:
        counts.append(f"{effects[Effect.NONE]} with no haze found (--strength 2 dehazes them regardless)")
    counts.append(f"{done_count} skipped ({ALREADY_DONE})")
    counts += [f"{count} skipped ({reason})" for reason, count in (+listing.skipped_counts).items()]
    print_status(", ".join([*counts, f"{failure_count} failed"]))
    return int(failure_count > 0)


def _measure_files(args: argparse.Namespace, options: FileOptions, *, has_url: bool) -> int:
    from ucldehaze.batch.measure import measure_file
    from ucldehaze.batch.plan import InputListing, list_inputs

    listing = (
        InputListing({}, Counter(), [])
        if has_url
        else list_inputs(args.inputs, None, recursive=args.recursive, videos=args.videos)
    )
    runner = _load_runner(args, shares_cores=False).require_parameter_runner()
    failures = list[Exception](listing.errors)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # Windows' default cannot encode most names
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "score", "transmission", "second"])
    for source in args.inputs if has_url else listing.relative_paths:
        try:
            for name, score, transmission, second in measure_file(source, runner, options):
                writer.writerow([escape_csv_formula(name), f"{score:.3f}", f"{transmission:.3f}", second])
                sys.stdout.flush()
        except BrokenPipeError:
            raise
        except (DehazeError, OSError) as error:
            failures.append(error)
    for failure in failures:
        print_status(f"error: {format_error(failure)}")
    for reason, count in (+listing.skipped_counts).items():
        print_status(f"{count} skipped ({reason})")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
