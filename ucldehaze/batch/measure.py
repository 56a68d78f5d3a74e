"""Haze measurements of files, without dehazing them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ucldehaze.batch.image_job import ImageJob
from ucldehaze.batch.input_file import InputFile
from ucldehaze.batch.job import STDIO_PATH, Job
from ucldehaze.errors import prefix_errors, require_extra
from ucldehaze.options import FileOptions

if TYPE_CHECKING:
    from ucldehaze.inference.runner import Runner


class Measurement(NamedTuple):
    """One row of `--measure`."""

    name: str
    score: float
    transmission: float  # the mean
    second: int | None = None  # of a video


def measure_file(source: Any, runner: Runner[Any], options: FileOptions) -> Iterator[Measurement]:
    """Yield one measurement for an image, and one per second for a video."""
    input_file = InputFile(job := Job(source, STDIO_PATH, keeps_format=True), options)
    if input_file.is_video:
        with require_extra("video"):
            from ucldehaze.batch.video_job import open_video_job

        with open_video_job(input_file) as video_job:
            for second, haze in video_job.estimate_each_second(runner):
                yield Measurement(job.name, haze.score, float(haze.transmission.mean()), second)
    else:
        image_job = ImageJob(input_file)
        with prefix_errors(job.name):
            image_job.prepare_pixels()
            haze = image_job.estimate(runner)
        yield Measurement(job.name, haze.score, float(haze.transmission.mean()))
