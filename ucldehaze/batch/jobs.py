"""Execution of jobs, one at a time or in a thread pool."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ucldehaze.atomic import TEMPORARY_SUFFIX
from ucldehaze.batch.image_job import ImageJob
from ucldehaze.batch.input_file import InputFile
from ucldehaze.batch.job import Effect, Job, JobResult, RunnerLoader
from ucldehaze.batch.plan import plan_single_job, sort_naturally
from ucldehaze.batch.series import Series
from ucldehaze.errors import DehazeError, format_error, prefix_errors, require_extra
from ucldehaze.files.formats import is_video
from ucldehaze.options import FileOptions

logger = logging.getLogger(__name__)


def dehaze_single_file(source: Any, destination: Any, load_runner: RunnerLoader, options: FileOptions) -> Any:
    """Plan and run one job, log a missing or weak effect, and return the destination."""
    job = plan_single_job(source, destination, options)
    result = run_job(job, load_runner, options, Series())
    if result.failure:
        raise DehazeError(result.failure)
    if result.effect == Effect.NONE:
        outcome = "it was only converted" if result.is_reencoded else "it was left as it is"
        logger.warning("%s: no haze found, so %s: strength=2 dehazes it regardless", job.name, outcome)
    elif result.effect == Effect.WEAK:
        logger.warning("%s: its haze score is low, so the effect is weak: try strength=1.5", job.name)
    if destination is None and not isinstance(job.destination, Path):
        job.destination.seek(0)
    return job.destination


def run_job(job: Job, load_runner: RunnerLoader, options: FileOptions, series: Series) -> JobResult:
    """Run `job` and log its warnings as one line."""
    input_file = InputFile(job, options)
    try:
        if input_file.is_video:
            with require_extra("video"):
                from ucldehaze.batch.video_job import run_video_job

            result = run_video_job(input_file, load_runner)
        else:
            result = _run_image_job(input_file, load_runner, series)
    except OSError as error:
        if error.filename and not str(error.filename).endswith(TEMPORARY_SUFFIX):
            raise
        raise OSError(error.errno, error.strerror or str(error), job.output_name) from error
    if result.warnings:
        logger.warning("%s: %s", job.output_name, "; ".join(result.warnings))
    return result


def run_jobs(
    jobs: Sequence[Job], load_runner: RunnerLoader, options: FileOptions, series: Series, thread_count: int
) -> Iterator[JobResult]:
    """Yield the result of each job that is not done. The first images are decoded while the model loads."""
    runner: Future[Any] = Future()

    def try_job(job: Job) -> JobResult:
        try:
            return run_job(job, runner.result, options, series)
        except (DehazeError, OSError) as error:
            return JobResult(job, failure=format_error(error))
        except MemoryError:
            return JobResult(job, failure=f"{job.name}: out of memory")
        finally:
            series.finish_job(job)

    video_jobs = {job: None for job in jobs if is_video(job.source)}
    image_jobs = [job for job in jobs if job not in video_jobs and (series.is_sequential or not job.is_done)]
    with ThreadPoolExecutor(thread_count) as executor:
        try:
            results = executor.map(try_job, sort_naturally(image_jobs) if series.is_sequential else image_jobs)
            series.prepare(loaded_runner := load_runner())
            runner.set_result(loaded_runner)
            yield from (result for result in results if not result.job.is_done)
        finally:
            runner.cancel()
            executor.shutdown(cancel_futures=True)
    yield from (try_job(job) for job in video_jobs if not job.is_done)  # in this thread, which receives Ctrl-C


def _run_image_job(input_file: InputFile, load_runner: RunnerLoader, series: Series) -> JobResult:
    job, image_job, runner = input_file.job, ImageJob(input_file), load_runner()
    with prefix_errors(job.name):
        image_job.prepare_pixels(series.max_value)
        estimator = series.get_estimator(image_job, runner)
        if job.is_done:
            return JobResult(job)
        dehazed, effect = image_job.dehaze(runner, estimator)
    return image_job.write(dehazed, effect)
