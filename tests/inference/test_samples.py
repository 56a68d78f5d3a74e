import numpy as np
import pytest
import torch
from helpers.images import load_hazy_image
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from ucldehaze import DehazeError


def build_image():
    return torch.from_numpy(load_hazy_image()).permute(2, 0, 1).contiguous()


def build_target():
    return {
        "masks": tv_tensors.Mask(build_image()[:1].clone()),
        "boxes": tv_tensors.BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=(96, 128)),
        "points": tv_tensors.KeyPoints([[5, 6]], canvas_size=(96, 128)),
        "labels": torch.tensor([3]),
        "name": "street",
    }


@pytest.mark.parametrize("wrap", [torch.clone, tv_tensors.Image, v2.functional.to_pil_image])
def test_transform_dehazes_image_and_passes_target_through(dehazer, wrap):
    image, target = wrap(build_image()), build_target()
    result, result_target = v2.Compose([dehazer])(image, target)
    assert type(result) is type(image)
    assert torch.equal(v2.functional.to_image(result), dehazer.dehaze(build_image()))
    assert all(result_target[key] is value for key, value in target.items())


@pytest.mark.parametrize(
    "build_sample",
    [lambda image, mask: (image, mask), lambda image, mask: [image, mask], lambda image, mask: {0: image, 1: mask}],
)
def test_mask_in_container_is_untouched(dehazer, build_sample):
    sample = build_sample(tv_tensors.Image(build_image()), build_target()["masks"])
    result = dehazer(sample)
    assert type(result) is type(sample)
    assert torch.equal(result[0], dehazer.dehaze(build_image()))
    assert result[1] is sample[1]


def test_mask_alone_is_untouched(dehazer):
    mask = build_target()["masks"]
    assert dehazer(mask) is mask


@pytest.mark.parametrize("convert", [np.asarray, Image.fromarray])
def test_plain_segmentation_target_is_untouched(dehazer, convert):
    mask = convert(load_hazy_image()[..., 0])
    assert dehazer(convert(load_hazy_image()), mask)[1] is mask
    assert dehazer({"mask": mask, "image": convert(load_hazy_image())})["mask"] is mask


def test_later_transforms_still_move_boxes(dehazer):
    _, target = v2.Compose([dehazer, v2.RandomHorizontalFlip(1)])(tv_tensors.Image(build_image()), build_target())
    assert target["boxes"].tolist() == [[98, 2, 127, 40]]


def test_sample_without_image_raises(dehazer):
    with pytest.raises(DehazeError, match="must contain an array"):
        dehazer({"label": 3})
