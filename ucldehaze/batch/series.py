"""Where each image's estimate comes from: the image itself, the frames before it, or all inputs together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ucldehaze.batch.image_job import ImageJob
from ucldehaze.batch.input_file import InputFile
from ucldehaze.batch.job import Job
from ucldehaze.batch.plan import sort_naturally
from ucldehaze.errors import DehazeError
from ucldehaze.files.formats import is_video
from ucldehaze.files.transfer import get_max_pixel_value, has_unstated_range
from ucldehaze.options import FileOptions

if TYPE_CHECKING:
    from ucldehaze.inference.estimators import Estimator
    from ucldehaze.inference.haze import Haze
    from ucldehaze.inference.runner import Runner
    from ucldehaze.inference.smoothing import TemporalSmoother

MAX_SAMPLE_COUNT = 200  # images, spaced evenly over the inputs; more would not change a median


class Series:
    """Independent images, each with its own estimate. The subclasses relate them."""

    is_sequential = False  # whether the jobs run in name order, including those that are done
    max_value: int | None = None  # over all images, for a common guess of their range

    def prepare(self, runner: Runner[Any]) -> None:
        """Do the work that precedes all jobs."""

    def get_estimator(self, image_job: ImageJob, runner: Runner[Any]) -> Estimator | None:
        """Return the estimator for `image_job`, or None for the generator."""
        return None

    def finish_job(self, job: Job) -> None:
        """Record that `job` has ended, whatever its outcome."""


class _RelatedSeries(Series):
    """Images that share one value range. It depends only on the inputs, so a resumed run finds the same."""

    def __init__(self, jobs: Sequence[Job], options: FileOptions, thread_count: int) -> None:
        count = min(len(jobs), MAX_SAMPLE_COUNT)
        self._sample_jobs = [jobs[index * len(jobs) // count] for index in range(count)]
        self._options, self._thread_count = options, thread_count

    def prepare(self, runner: Runner[Any]) -> None:
        runner.require_parameter_runner()
        first_job = next(filter(None, map(self._read_image, self._sample_jobs)), None)
        if first_job and has_unstated_range(first_job.image) and not self._options.input_range:
            self.max_value = max(self._map_samples(lambda image_job: get_max_pixel_value(image_job.image)), default=0)

    def _map_samples[ResultT](self, function: Callable[[ImageJob], ResultT | None]) -> list[ResultT]:
        def process(job: Job) -> ResultT | None:
            with suppress(DehazeError):  # its own job reports it
                return function(image_job) if (image_job := self._read_image(job)) else None
            return None

        with ThreadPoolExecutor(self._thread_count) as executor:
            return [result for result in executor.map(process, self._sample_jobs) if result is not None]

    def _read_image(self, job: Job) -> ImageJob | None:
        try:
            return ImageJob(InputFile(job, self._options))
        except DehazeError, OSError:  # its own job reports it
            return None


class Timelapse(_RelatedSeries):
    """The images are the frames of a stream. Those of an earlier run pass through it again, to restore its state."""

    is_sequential = True

    def __init__(self, jobs: Sequence[Job], options: FileOptions, thread_count: int) -> None:
        super().__init__(jobs, options, thread_count)
        self._has_passed = {job: threading.Event() for job in jobs}
        self._predecessors = dict(zip(jobs[1:], jobs, strict=False))
        self._smoother: TemporalSmoother

    def prepare(self, runner: Runner[Any]) -> None:
        """Create the temporal smoother."""
        from ucldehaze.inference.smoothing import TemporalSmoother  # torch is loaded by now

        super().prepare(runner)
        self._smoother = TemporalSmoother(runner.require_parameter_runner())

    def get_estimator(self, image_job: ImageJob, runner: Runner[Any]) -> Estimator:
        """Advance the stream. Threads decode, correct and encode in parallel, and take turns only here."""
        self._wait_for_predecessor(image_job.job)
        image_job.estimate(runner, self._smoother)
        estimator = self._smoother.freeze()
        self._has_passed[image_job.job].set()
        return estimator

    def finish_job(self, job: Job) -> None:
        """Let the next job proceed, also if `job` failed."""
        self._wait_for_predecessor(job)
        self._has_passed[job].set()

    def _wait_for_predecessor(self, job: Job) -> None:
        if job in self._predecessors:
            self._has_passed[self._predecessors[job]].wait()


class Survey(_RelatedSeries):
    """All images get one spatially uniform correction."""

    _estimator: Estimator

    def prepare(self, runner: Runner[Any]) -> None:
        """Estimate the haze of the sampled images that are not blank."""
        from ucldehaze.inference.estimators import FixedEstimator  # torch is loaded by now
        from ucldehaze.inference.haze import Haze

        def estimate_haze(image_job: ImageJob) -> Haze | None:
            image_job.prepare_pixels(self.max_value)
            return None if image_job.is_blank else image_job.estimate(runner)

        super().prepare(runner)
        if not (hazes := self._map_samples(estimate_haze)):
            raise DehazeError(
                "every image of the survey is blank or unreadable: run without series='survey' to see why"
            )
        self._estimator = FixedEstimator(Haze.even(hazes))

    def get_estimator(self, image_job: ImageJob, runner: Runner[Any]) -> Estimator:
        """Return the common estimate."""
        return self._estimator


def build_series(name: str | None, jobs: Sequence[Job], options: FileOptions, thread_count: int) -> Series:
    """Return the series `name`, "timelapse" or "survey", or for None independent images."""
    if not name:
        return Series()
    if video := next((job.source for job in jobs if is_video(job.source)), None):
        raise DehazeError(
            f"series={name!r} is for images, and {video} is a video, which is smoothed anyway: run it separately"
        )
    return (Survey if name == "survey" else Timelapse)(sort_naturally(jobs), options, thread_count)
