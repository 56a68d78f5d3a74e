"""Measure the effect on a detector: python benchmarks/detection.py DIRECTORY [--model M]

DIRECTORY has foggy road photos, each with Pascal VOC boxes in an .xml of the same stem. It needs, beside ucldehaze:
pip install torchvision timm transformers torchmetrics pycocotools
"""

import argparse
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from baselines import apply_dark_channel_prior
from tables import print_header, print_row
from torchmetrics.detection import MeanAveragePrecision
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from ucldehaze import Dehazer
from ucldehaze.files import find_pictures, read_rgb

DETECTOR = "facebook/detr-resnet-50"
CLASSES = ("person", "bicycle", "car", "motorcycle", "bus", "train", "truck")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--model")
parser.add_argument("--only", help="the one row to measure")
args = parser.parse_args()
processor, detector = (
    AutoImageProcessor.from_pretrained(DETECTOR),
    AutoModelForObjectDetection.from_pretrained(DETECTOR),
)
ids = {name: number for number, name in detector.config.id2label.items() if name in CLASSES}


def read_annotations(path: Path) -> dict[str, torch.Tensor]:
    """Return the boxes and labels that belong to the image at `path`."""
    objects = ElementTree.parse(path.with_suffix(".xml")).findall("object")
    boxes = [[float(item.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")] for item in objects]
    return {"boxes": torch.tensor(boxes), "labels": torch.tensor([ids[item.findtext("name")] for item in objects])}


@torch.inference_mode()
def detect_objects(image: np.ndarray) -> dict[str, torch.Tensor]:
    """Return the detections of CLASSES."""
    outputs = detector(**processor(images=image, return_tensors="pt"))
    (detections,) = processor.post_process_object_detection(outputs, threshold=0.0, target_sizes=[image.shape[:2]])
    is_selected = torch.isin(detections["labels"], torch.tensor(list(ids.values())))
    return {name: values[is_selected] for name, values in detections.items()}


paths = find_pictures(args.directory, recursive=False)
targets, dehazer = [read_annotations(path) for path in paths], Dehazer.from_pretrained(args.model)
print(f"{len(paths)} photos, {sum(len(target['boxes']) for target in targets)} boxes")
print_header(["", "mAP", "mAP50", "AP, any class", "AP50, any class"])
for name, method in {
    "hazy": np.asarray,
    "dark channel prior": apply_dark_channel_prior,
    "ucldehaze": dehazer.dehaze,
}.items():
    if args.only not in (None, name):
        continue
    predictions = [detect_objects(method(read_rgb(path))) for path in paths]
    scores = [MeanAveragePrecision(average=average)(predictions, targets) for average in ("macro", "micro")]
    print_row(name, *(f"{100 * score[key]:.1f}" for score in scores for key in ("map", "map_50")))
