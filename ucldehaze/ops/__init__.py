"""Image operations without learned weights. `dtypes`, `color_modes` and `orientation` do not import torch."""
