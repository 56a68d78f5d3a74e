"""The mapping from inputs to outputs. Every conflict is found here, before any work starts."""

import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ucldehaze.batch.job import STDIO_PATH, Job, Url, validate_replaceable
from ucldehaze.errors import DehazeError
from ucldehaze.files.formats import CONTAINERS, RAW_SUFFIXES, is_video
from ucldehaze.files.scan import scan_directory
from ucldehaze.options import FileOptions

OUTPUT_SUFFIX = "_dehazed"
# Reasons for skipping a file, as the summary prints them.
ALREADY_DONE, VIDEO, RAW = "already there", "videos: add videos=True", "raw files beside their JPEGs"
UNSUPPORTED, EARLIER_OUTPUT = "hidden, or not a supported image or video", "earlier outputs"


class InputListing(NamedTuple):
    """The files that a run covers."""

    relative_paths: dict[Path, Path]  # each file's path below an output directory
    skipped_counts: Counter[str]  # by reason
    errors: list[OSError]


def plan_single_job(source: Any, output: Any, options: FileOptions) -> Job:
    """Return the job for one path, URL or file object. `output` is a path, a directory, a file object or None."""
    source = source if isinstance(source, Url) else _validate_location("source", source, "read")
    is_directory = isinstance(output, str | os.PathLike) and (
        Path(output).is_dir() or os.fspath(output).endswith(("/", os.sep))
    )
    job = Job(source, None if output is None else _validate_location("destination", output, "write"), keeps_format=True)
    if job.source_path:
        job.source_path.stat()
    if job.source_path and (output is None or is_directory):
        destination = (
            _resolve_output_suffix(source, job.destination / source.name)
            if is_directory
            else _get_default_output_path(source)
        )
        job = job._replace(destination=destination)
    elif is_directory or (output is None and isinstance(source, Url)):
        raise DehazeError(f"{job.name} has no file name: name the output file")
    elif output is None:
        job = job._replace(destination=STDIO_PATH if source == STDIO_PATH else io.BytesIO())
    else:
        job = job._replace(keeps_format=not job.destination_path)
    _validate_inputs_are_safe([job], options)
    if job.destination_path:
        validate_replaceable(job.destination_path, overwrite=options.overwrite)
    return job


def plan_jobs(listing: InputListing, output_directory: Path | None, options: FileOptions) -> list[Job]:
    """Return a job for each file of `listing`. Without `output_directory`, earlier outputs are counted as skipped."""
    if STDIO_PATH in (*listing.relative_paths, output_directory):
        raise DehazeError("- stands for one image or video: it cannot be used with a directory or several inputs")
    if output_directory and output_directory.exists() and not output_directory.is_dir():
        raise DehazeError(f"{output_directory} is a file, but several inputs need an output directory")
    jobs = [
        Job(
            source,
            _resolve_output_suffix(source, output_directory / path)
            if output_directory
            else _get_default_output_path(source),
            keeps_format=True,
        )
        for source, path in listing.relative_paths.items()
        if output_directory or not source.stem.endswith(OUTPUT_SUFFIX)
    ]
    listing.skipped_counts[EARLIER_OUTPUT] += len(listing.relative_paths) - len(jobs)
    _validate_inputs_are_safe(jobs, options)
    sources_by_destination: dict[str, Path] = {}
    for job in jobs:
        key = unicodedata.normalize("NFC", os.path.realpath(job.destination)).casefold()  # as macOS and Windows compare
        if (other := sources_by_destination.setdefault(key, job.source)) != job.source:
            raise DehazeError(
                f"{other} and {job.source} would both be written to {job.destination}: run them separately"
            )
    return [job._replace(is_done=not options.overwrite and os.path.lexists(job.destination)) for job in jobs]


def list_inputs(
    inputs: Sequence[Path], output_directory: Path | None, *, recursive: bool, videos: bool
) -> InputListing:
    """List the files among `inputs` and those in its directories, except any inside `output_directory`."""
    paths, skipped_counts, errors = listing = InputListing({}, Counter(), [])
    for input_path in inputs:
        if not input_path.is_dir():
            paths[input_path] = Path(input_path.name)
            continue
        scan, excluded = scan_directory(input_path, recursive=recursive), None
        if output_directory and input_path.resolve() in output_directory.resolve().parents:
            excluded = input_path / output_directory.resolve().relative_to(input_path.resolve())
        images, video_paths, other_files = (
            [path for path in group if excluded not in path.parents] for group in scan[:3]
        )
        skipped_counts.update({VIDEO: 0 if videos else len(video_paths), UNSUPPORTED: len(other_files)})
        paths |= {path: path.relative_to(input_path) for path in sorted(images + (video_paths if videos else []))}
        errors += scan.errors
    developed_stems = {path.with_suffix("") for path in paths if path.suffix.lower() not in RAW_SUFFIXES and path.name}
    for path in [
        path for path in paths if path.suffix.lower() in RAW_SUFFIXES and path.with_suffix("") in developed_stems
    ]:
        del paths[path]
        skipped_counts[RAW] += 1
    if not (paths or errors):
        hint = (
            " (videos=True takes the videos)"
            if skipped_counts[VIDEO]
            else ""
            if recursive
            else " (recursive=True scans subdirectories)"
        )
        raise DehazeError(f"no images to dehaze in {', '.join(map(str, inputs))}{hint}")
    return listing


def sort_naturally(jobs: Sequence[Job]) -> list[Job]:
    """Sort by source name as file managers do, with frame9 before frame10."""
    return sorted(jobs, key=lambda job: (re.sub(r"\d+", lambda number: number[0].zfill(20), str(job.source)), job))


def _validate_location(name: str, value: Any, method_name: str) -> Any:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, io.TextIOBase) or not hasattr(value, method_name) or getattr(value, "closed", False):
        raise DehazeError(f"{name} must be a path or an open binary file object, got {type(value).__name__}")
    return value


def _get_default_output_path(source: Path) -> Path:
    return _resolve_output_suffix(source, source.with_stem(source.stem + OUTPUT_SUFFIX))


def _resolve_output_suffix(source: Path, destination: Path) -> Path:
    """A video in a container that cannot be written becomes an MP4, and a raw file a TIFF."""
    if is_video(source):
        return destination if source.suffix.lower() in CONTAINERS else destination.with_suffix(".mp4")
    return destination.with_suffix(".tif") if source.suffix.lower() in RAW_SUFFIXES else destination


def _validate_inputs_are_safe(jobs: Sequence[Job], options: FileOptions) -> None:
    """Compare inodes, which covers links, relative paths, letter case and open files."""

    def get_inode(location: Any) -> tuple[int, int] | None:
        try:
            status = os.stat(location if isinstance(location, str | os.PathLike) else location.fileno())  # noqa: PTH116
        except OSError, AttributeError:  # it is not a file, or its own job reports the cause
            return None
        return status.st_dev, status.st_ino

    inputs = [(job.source, job.name) for job in jobs if job.source != STDIO_PATH] + [(options.mask, str(options.mask))]
    names = {inode: name for location, name in inputs if (inode := get_inode(location))}
    for job in jobs:
        inode = None if job.destination == STDIO_PATH else get_inode(job.destination)
        if (name := inode and names.get(inode)) or (job.destination is job.source and job.source != STDIO_PATH):
            raise DehazeError(
                f"{job.output_name} is the input {name or 'file'}, which is never overwritten: choose another output"
            )
