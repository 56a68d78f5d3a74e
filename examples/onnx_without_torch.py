"""After `ucldehaze-export model.onnx`: python onnx_without_torch.py model.onnx aerial.jpg out.png"""

import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, source, destination = sys.argv[1:]
pixels = np.asarray(ImageOps.exif_transpose(Image.open(source)).convert("RGB"), np.float32) / 255
(clear,) = onnxruntime.InferenceSession(model).run(None, {"hazy": pixels.transpose(2, 0, 1)[None]})
Image.fromarray(np.rint(255 * clear[0].transpose(1, 2, 0)).astype(np.uint8)).save(destination)
