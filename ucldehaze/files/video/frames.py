"""Conversion between decoded frames and YUV images in display orientation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import av
import cv2
import numpy as np

from ucldehaze.errors import DehazeError
from ucldehaze.files.decoded_image import PQ, validate_size
from ucldehaze.files.video.filters import Filter
from ucldehaze.ops.orientation import apply_exif_orientation, invert_exif_orientation
from ucldehaze.ops.yuv import YuvImage

# The weights of red and blue in luma, by colorspace code. Every other code is read as BT.601.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
FULL_RANGE = 2
COLOR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
LIMITED_BT709 = {"color_range": 1, "colorspace": 1}
# The signs of a display matrix's a, b, c and d, for EXIF orientations 1 to 8.
ORIENTATION_SIGNS = [
    (1, 0, 0, 1),
    (-1, 0, 0, 1),
    (-1, 0, 0, -1),
    (1, 0, 0, -1),
    (0, 1, 1, 0),
    (0, 1, -1, 0),
    (0, -1, -1, 0),
    (0, -1, 1, 0),
]


class FrameConverter:
    """Converts every frame to the size, bit depth, subsampling, color tags and interlacing of `first_frame`.

    An interlaced frame becomes two images, one per field, since they show different moments.
    """

    def __init__(self, first_frame: av.VideoFrame, max_megapixels: float) -> None:
        self.width, self.height, self._max_megapixels = first_frame.width, first_frame.height, max_megapixels
        self._validate_frame(first_frame)
        pixel_format = first_frame.format
        is_10_bit = _get_bit_depth(first_frame) > 8
        self.has_alpha = (
            any(component.is_alpha for component in pixel_format.components) and not pixel_format.has_palette
        )
        self.warnings: dict[str, None] = {}  # an ordered set
        self._dtype, self._max_value = np.dtype(np.uint16 if is_10_bit else np.uint8), 1023 if is_10_bit else 255

        display_matrix = first_frame.side_data.get("DISPLAYMATRIX")
        self.display_matrix = np.frombuffer(bytes(display_matrix), np.int32).tolist() if display_matrix else None
        signs = self.display_matrix and tuple(np.sign(self.display_matrix)[[0, 1, 3, 4]].tolist())
        self.orientation = ORIENTATION_SIGNS.index(signs) + 1 if signs in ORIENTATION_SIGNS else 1

        self.field_count = 2 if first_frame.interlaced_frame and not self.height % 2 else 1
        # Headers often state the wrong field order, and PyAV hides the frame's own flag, so a filter reads it.
        self.is_bottom_first = self.field_count > 1 and bool(
            Filter("select", "e='eq(interlace_type,BOTTOMFIRST)'")(first_frame)
        )
        halves_width = 2 * pixel_format.chroma_width() == self.width  # an odd size cannot be subsampled
        halves_height = 2 * pixel_format.chroma_height() == self.height and not self.height % (2 * self.field_count)
        self.pix_fmt = (
            f"yuv{420 if halves_width and halves_height else 422 if halves_width else 444}p{'10le' * is_10_bit}"
        )
        self.chroma_location = first_frame.chroma_location
        self.tags = _get_color_tags(first_frame)
        self._rgb_to_yuv = _build_rgb_to_yuv(self.tags["colorspace"], self.tags["color_range"], self._max_value)

    @property
    def display_shape(self) -> tuple[int, int]:
        """The height and width in display orientation."""
        return (self.width, self.height) if self.orientation > 4 else (self.height, self.width)

    def extract_field(self, image: np.ndarray, field_index: int) -> np.ndarray:
        """Return the part of a whole frame in display orientation, such as a mask, that belongs to one field."""
        stored = invert_exif_orientation(image, self.orientation)
        return apply_exif_orientation(stored[field_index :: self.field_count], self.orientation)

    def split_fields(self, frame: av.VideoFrame) -> list[YuvImage]:
        """Return the fields of `frame` in display orientation, without converting YUV."""
        self._validate_frame(frame)
        planes = self._conform_frame(frame)
        return [
            YuvImage(
                tuple(plane[index :: self.field_count] for plane in planes), self._rgb_to_yuv, self._max_value
            ).map_planes(partial(apply_exif_orientation, orientation=self.orientation))
            for index in range(self.field_count)
        ]

    def build_frame(self, fields: Sequence[YuvImage], *, rotates_pixels: bool) -> av.VideoFrame:
        """Interleave `fields` into a frame, in the stored orientation unless `rotates_pixels`."""
        planes = []
        for field_planes in zip(*(field.planes for field in fields), strict=True):
            stored = [invert_exif_orientation(plane, self.orientation) for plane in field_planes]
            plane = stored[0] if len(stored) == 1 else np.stack(stored, 1).reshape(-1, stored[0].shape[1])
            planes.append(apply_exif_orientation(plane, self.orientation) if rotates_pixels else plane)
        frame = av.VideoFrame(
            planes[0].shape[1], planes[0].shape[0], self.get_output_format(rotates_pixels=rotates_pixels)
        )
        for target, plane in zip(self._get_planes(frame), planes, strict=True):
            target[:] = plane if plane.shape == target.shape else cv2.resize(plane, target.shape[::-1])
        for name, value in self.tags.items():
            setattr(frame, name, value)
        return frame

    def get_output_format(self, *, rotates_pixels: bool) -> str:
        """Return the pixel format of `build_frame`. Transposed 4:2:2 would be 4:4:0, which x264 lacks."""
        return self.pix_fmt.replace("422", "444") if rotates_pixels and self.orientation > 4 else self.pix_fmt

    def _validate_frame(self, frame: av.VideoFrame) -> None:
        validate_size((frame.width, frame.height), self._max_megapixels)
        if frame.color_trc == PQ:
            raise DehazeError("HDR in PQ is not supported: convert it to HLG or to standard dynamic range first")
        if _get_bit_depth(frame) > 10:
            raise DehazeError(f"video with more than 10 bits ({frame.format.name}) is not supported: convert it")

    def _conform_frame(self, frame: av.VideoFrame) -> list[np.ndarray]:
        """Return the planes of `frame` in the first frame's format. Another size is fitted within black bars."""
        tags, size = _get_color_tags(frame), (self.width, self.height)
        if (frame.width, frame.height) != size:
            self.warnings[f"its {frame.width}x{frame.height} frames were resized to fit {self.width}x{self.height}"] = (
                None
            )
            scale = min(self.width / frame.width, self.height / frame.height)
            width, height = (max(2, 2 * round(length * scale / 2)) for length in (frame.width, frame.height))
            size = min(width, self.width), min(height, self.height)
        if tags != self.tags or _get_bit_depth(frame) > self._max_value.bit_length():
            self.warnings["its color format changes mid-stream, and all frames have the first one's"] = None
        frame.colorspace = tags["colorspace"]
        if (frame.format.name.replace("yuvj", "yuv"), frame.width, frame.height, tags) != (
            self.pix_fmt,
            *size,
            self.tags,
        ):
            changes_matrix = LUMA_WEIGHTS.get(tags["colorspace"]) != LUMA_WEIGHTS.get(self.tags["colorspace"])
            matrix = (
                {1: "ITU709", 7: "SMPTE240M", 9: "BT2020"}.get(self.tags["colorspace"], "ITU601")
                if changes_matrix
                else None
            )
            frame = frame.reformat(*size, self.pix_fmt, dst_colorspace=matrix, dst_color_range=self.tags["color_range"])
        planes = self._get_planes(frame)
        return planes if size == (self.width, self.height) else self._pad_planes(planes)

    def _pad_planes(self, planes: list[np.ndarray]) -> list[np.ndarray]:
        (height, width), padded = planes[0].shape, []
        top, left = (self.height - height) // 4 * 2, (self.width - width) // 4 * 2
        for plane, black in zip(planes, self._rgb_to_yuv[:, 3], strict=True):
            y_step, x_step = height // plane.shape[0], width // plane.shape[1]
            padding = np.array([[top, self.height - height - top], [left, self.width - width - left]]) // [
                [y_step],
                [x_step],
            ]
            padded.append(np.pad(plane, padding, constant_values=int(black)))
        return padded

    def _get_planes(self, frame: Any) -> list[np.ndarray]:
        return [np.frombuffer(plane, self._dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


def _get_bit_depth(frame: av.VideoFrame) -> int:
    return max(component.bits for component in frame.format.components)


def _get_color_tags(frame: av.VideoFrame) -> dict[str, int]:
    """Return the tags of `frame` as YUV. RGB is converted to limited-range BT.709."""
    tags = {name: getattr(frame, name) for name in COLOR_TAGS}
    return tags | LIMITED_BT709 if frame.format.is_rgb or frame.format.has_palette else tags


def _build_rgb_to_yuv(colorspace: int, color_range: int, max_value: int) -> np.ndarray:
    """Return the (3, 4) matrix from homogeneous RGB in [0, 1] to code values up to `max_value`."""
    red, blue = LUMA_WEIGHTS.get(colorspace, (0.299, 0.114))
    luma, scale = np.array([red, 1 - red - blue, blue]), (max_value + 1) // 256
    rows = np.array([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])
    spans, black = ([max_value] * 3, 0) if color_range == FULL_RANGE else (np.array([219, 224, 224]) * scale, 16)
    return np.column_stack([np.diag(spans) @ rows, np.array([black, 128, 128]) * scale])
