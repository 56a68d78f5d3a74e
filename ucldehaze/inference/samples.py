"""Nested inputs: lists of images, and the samples of a data pipeline, whose labels must pass through unchanged."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ucldehaze.errors import DehazeError
from ucldehaze.inference.adapters import get_torchvision_type
from ucldehaze.inference.validation import validate_array, validate_tensor

IMAGE_KEYS = ("image", "img", "images", "pixel_values")
TORCHVISION_IMAGE_TYPES = ("Image", "Video")

type LeafPath = tuple[Any, ...]  # the indices and keys that lead to a value


def find_images(inputs: Any, *, is_sample: bool = False) -> dict[LeafPath, Any]:
    """Return the values in `inputs` that are to be dehazed, by their paths.

    In a list, or in a tuple of images, that is every item. A dict, any other tuple, and `inputs` itself if `is_sample`,
    is one sample. Torchvision's masks, boxes and key points are never selected.
    """
    if get_torchvision_type(inputs) not in (None, *TORCHVISION_IMAGE_TYPES):
        return {}
    if is_sample or isinstance(inputs, Mapping) or (isinstance(inputs, tuple) and _has_labels(inputs)):
        return _find_sample_images(inputs)
    if isinstance(inputs, list | tuple):
        return {(index, *path): image for index, item in enumerate(inputs) for path, image in find_images(item).items()}
    return {(): inputs}


def replace_values(inputs: Any, values: dict[LeafPath, Any]) -> Any:
    """Return `inputs` with `values` at their paths. The containers on those paths are copied."""
    if () in values:
        return values[()]
    children: dict[Any, dict[LeafPath, Any]] = {}
    for (key, *path), value in values.items():
        children.setdefault(key, {})[tuple(path)] = value
    if not isinstance(inputs, list | tuple | Mapping):
        return inputs
    result: Any = list(inputs) if isinstance(inputs, tuple) else copy(inputs)
    for key, child_values in children.items():
        result[key] = replace_values(inputs[key], child_values)
    return getattr(inputs, "_make", tuple)(result) if isinstance(inputs, tuple) else result


def _has_labels(items: tuple[Any, ...]) -> bool:
    leaves = [leaf for _, leaf in _iterate_leaves(items)]
    has_plain_tensor = any(type(leaf) is Tensor for leaf in leaves)
    # As in torchvision, a plain tensor beside an explicit `Image` is a label.
    return not all(map(_is_image, leaves)) or (has_plain_tensor and any(map(get_torchvision_type, leaves)))


def _find_sample_images(sample: Any) -> dict[LeafPath, Any]:
    """Select torchvision's `Image` and `Video` values, else those under IMAGE_KEYS, else the first top-level item."""
    leaves = dict(_iterate_leaves(sample))
    first_key = next((path[0] for path, leaf in leaves.items() if _is_image(leaf)), None)
    rules: list[Callable[[LeafPath, Any], bool]] = [
        lambda path, leaf: get_torchvision_type(leaf) in TORCHVISION_IMAGE_TYPES,
        lambda path, leaf: path[0] in IMAGE_KEYS and not get_torchvision_type(leaf),
        # In a sequence the image comes first, so an invalid one is an error and its mask is never selected instead.
        lambda path, leaf: not isinstance(sample, Mapping) and path[0] == 0 and _is_image_type(leaf),
        lambda path, leaf: path[0] == first_key and _is_image(leaf),
    ]
    for rule in rules:
        if images := {path: leaf for path, leaf in leaves.items() if rule(path, leaf)}:
            return images
    types = ", ".join(dict.fromkeys(type(leaf).__name__ for leaf in leaves.values()))
    raise DehazeError(f"the sample must contain an array, a PIL image or a tensor image, got {types or 'nothing'}")


def _iterate_leaves(value: Any, path: LeafPath = ()) -> Iterator[tuple[LeafPath, Any]]:
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _iterate_leaves(item, (*path, key))
    else:
        yield path, value


def _is_image_type(value: Any) -> bool:
    is_label = get_torchvision_type(value) not in (None, *TORCHVISION_IMAGE_TYPES)
    return isinstance(value, Image.Image | np.ndarray | Tensor) and not is_label and getattr(value, "ndim", 2) > 1


def _is_image(value: Any) -> bool:
    try:
        if isinstance(value, Tensor):
            validate_tensor(value)
        elif isinstance(value, np.ndarray):
            validate_array(value)
    except DehazeError:
        return False
    return _is_image_type(value)
