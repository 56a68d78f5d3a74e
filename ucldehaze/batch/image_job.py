"""The job for an image: decode it, dehaze it in display encoding, restore its own encoding, and write it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ucldehaze.batch.input_file import InputFile
from ucldehaze.batch.job import Effect, JobResult, open_output
from ucldehaze.errors import DehazeError, format_error, prefix_errors
from ucldehaze.files.conversion import convert_for_format
from ucldehaze.files.decoded_image import DecodedImage, format_dropped_warning
from ucldehaze.files.formats import Format, get_format, get_output_format, is_raw, read_image
from ucldehaze.files.inventory import find_missing_image_parts
from ucldehaze.files.metadata import strip_metadata
from ucldehaze.files.sidecars import copy_sidecars, read_sidecar_mask
from ucldehaze.files.transfer import encode_for_display, resolve_value_range, restore_source_encoding
from ucldehaze.files.xmp import is_full_panorama
from ucldehaze.ops.color_modes import apply_rgb_delta_to_cmyk, convert_cmyk_to_rgb
from ucldehaze.ops.dtypes import get_max_value

if TYPE_CHECKING:
    from ucldehaze.inference.estimators import Estimator
    from ucldehaze.inference.haze import Haze
    from ucldehaze.inference.runner import Runner

MAX_BLANK_RANGE = 2 / 255  # of the values in a blank tile


class ImageJob:
    """Decodes `input_file` on construction. `prepare_pixels` must precede the other methods."""

    def __init__(self, input_file: InputFile) -> None:
        self.input_file, self.job, self.options = input_file, input_file.job, input_file.options
        self._target = None if self.job.keeps_format else get_output_format(self.job.destination)
        with input_file.open_seekable() as file:
            self.image = read_image(file, self.job.name, self.options.max_megapixels)
        with prefix_errors(self.job.name):
            masks = [self.image.valid_mask, input_file.read_user_mask(self.image.pixels.shape[:2])]
            if self.job.source_path:
                masks.append(read_sidecar_mask(self.job.source_path, self.image, self.options.max_megapixels))
        present_masks = [mask for mask in masks if mask is not None]
        self.mask = np.logical_and.reduce(present_masks) if present_masks else None
        self.display_pixels: np.ndarray

    def prepare_pixels(self, series_max_value: int | None = None) -> None:
        """Resolve the value range, and set `display_pixels` to what the model is to see."""
        self.image = image = resolve_value_range(self.image, self.options.input_range, series_max_value)
        self.display_pixels = convert_cmyk_to_rgb(image.pixels) if image.is_cmyk else encode_for_display(image).pixels

    @property
    def is_blank(self) -> bool:
        """Whether the unmasked, opaque pixels are absent or of one color."""
        step = 1 + min(self.display_pixels.shape[:2]) // 256
        pixels = self.display_pixels[::step, ::step]
        is_valid = np.ones(pixels.shape[:2], bool) if self.mask is None else self.mask[::step, ::step]
        colors = pixels[is_valid & (pixels[..., -1] > 0) if self.image.has_alpha else is_valid][
            :, : self.image.color_count
        ]
        return not colors.size or bool(np.ptp(colors, axis=0).max() <= MAX_BLANK_RANGE * get_max_value(pixels.dtype))

    def estimate(self, runner: Runner[Any], estimator: Estimator | None = None) -> Haze:
        """Return the haze without removing it."""
        return runner.require_parameter_runner().estimate_hazes(self.display_pixels, "rgb", self.mask, estimator)[0]

    def dehaze(self, runner: Runner[Any], estimator: Estimator | None) -> tuple[DecodedImage | None, Effect]:
        """Return the dehazed image, or None if it is unchanged. `estimator` defaults to the generator."""
        from ucldehaze.inference.estimators import RecordingEstimator  # torch is loaded by now

        image, correction = self.image, self.options.correction
        if image.bit_depth == 1 or correction.is_identity:  # a bilevel image contains no haze
            return None, Effect.FULL
        source = estimator or runner.parameter_runner
        recorder = RecordingEstimator(source, is_seamless=is_full_panorama(image.xmp)) if source else None
        output = runner.dehaze(self.display_pixels, correction, "rgb", self.mask, recorder)
        if (effect := Effect.classify(recorder.haze if recorder else None, correction)) == Effect.NONE:
            return None, effect
        if image.is_cmyk:
            pixels = apply_rgb_delta_to_cmyk(image.pixels, self.display_pixels, output)
        else:
            pixels = restore_source_encoding(image, self.display_pixels, output)
        if image.nodata is not None:
            _avoid_nodata_value(image, pixels)
        return replace(image, pixels=pixels), effect

    def write(self, dehazed: DecodedImage | None, effect: Effect) -> JobResult:
        """Write `dehazed`, or for None the input's own pixel data if the format stays, and copy the sidecars."""
        job, options, target = self.job, self.options, self._target or get_format(self.image.format)
        with self.input_file.open_seekable() as file:
            keeps_format = target.name == self.image.format and not is_raw(
                file, job.source_path.suffix if job.source_path else ""
            )
            is_recompressed = options.correction.is_identity and options.quality and target.is_lossy
            content, warnings = None, tuple[str, ...]()
            if not dehazed and keeps_format and not (options.compare or is_recompressed):
                content = self._copy_encoded(file.read(), target)
                warnings = tuple(warning for warning in self.image.warnings if "input_range" in warning)
            is_copied = content is not None
            if content is None:
                content, warnings = self._encode(dehazed or self.image, target, file)
        with open_output(job, overwrite=options.overwrite) as output:
            output.write(content)
        if job.source_path and job.destination_path:
            is_aligned = not options.compare and (is_copied or self.image.stored_orientation == 1)
            warnings += copy_sidecars(
                job.source_path,
                job.destination_path,
                is_aligned=is_aligned,
                mask_only=options.strip_metadata,
                overwrite=options.overwrite,
            )
        return JobResult(job, effect, warnings, is_reencoded=not is_copied)

    def _copy_encoded(self, data: bytes, target: Format) -> bytes | None:
        """Return the file with its pixel data unchanged, or None if its metadata cannot be stripped in place."""
        if not self.options.strip_metadata:
            return data
        strip_encoded = getattr(target.codec, "strip_encoded", None)
        return strip_encoded(data, strip_metadata(self.image)) if strip_encoded else None

    def _encode(self, image: DecodedImage, target: Format, source: Any) -> tuple[bytes, tuple[str, ...]]:
        image = _join_side_by_side(self.image, image) if self.options.compare else image
        with prefix_errors(self.job.name):
            try:
                image = convert_for_format(strip_metadata(image) if self.options.strip_metadata else image, target)
                content = target.codec.write(image, self.options.quality)
            except DehazeError, MemoryError:
                raise
            except Exception as error:  # encoders, like decoders, raise many types
                raise DehazeError(f"cannot be written as {target.name} ({format_error(error)})") from error
        missing_names = [] if self.options.strip_metadata else find_missing_image_parts(source, image.exif, content)
        return content, image.warnings + format_dropped_warning(missing_names)


def _join_side_by_side(left: DecodedImage, right: DecodedImage) -> DecodedImage:
    bands, valid_mask = (
        None if array is None else np.hstack([array, array]) for array in (right.bands, right.valid_mask)
    )
    return replace(right, pixels=np.hstack([left.pixels, right.pixels]), bands=bands, valid_mask=valid_mask)


def _avoid_nodata_value(image: DecodedImage, output: np.ndarray) -> None:
    """GDAL tests each band separately, so no value may become the no-data value, or stop being it."""
    nodata, step = image.nodata or 0, 1e-3 if output.dtype.kind == "f" else 1
    max_value = max(image.value_range.maxima) if image.value_range else get_max_value(output.dtype)
    if (is_nodata := output == nodata).any():
        output[is_nodata] = nodata - step if nodata >= min(max_value, get_max_value(output.dtype)) else nodata + step
    np.copyto(output, image.pixels, where=image.pixels == nodata)
