"""The dehazer as the first layer of a network, with gradients through it: python torch_pipeline.py aerial.jpg"""

import sys

import numpy as np
import torch
from PIL import Image

from ucldehaze import Dehazer

dehazer = Dehazer.from_pretrained()
detector = torch.nn.Conv2d(3, 1, 3)  # yours goes here
pipeline = torch.nn.Sequential(dehazer.as_module(), detector).to(dehazer.device)

pixels = torch.from_numpy(np.array(Image.open(sys.argv[1]).convert("RGB")))
batch = (pixels.permute(2, 0, 1)[None] / 255).to(dehazer.device).requires_grad_()
pipeline(batch).sum().backward()
print(f"mean gradient at the hazy pixels: {batch.grad.abs().mean():.3f}")
