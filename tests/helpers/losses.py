import pytest
import torch


def build_uniform_image(*color):
    return torch.tensor(color * (3 // len(color))).view(1, 3, 1, 1).repeat(1, 1, 8, 8)


def approx_float32(value):
    """As far as float32 allows."""
    return pytest.approx(value, abs=1e-6)


def build_landscape(distance):
    """An empty sky at 0.8 above textured land, whose darkest parts have the level `distance`."""
    image = torch.full((1, 3, 128, 128), 0.8)
    image[:, :, 64:] = distance + 0.02 * (torch.arange(128) // 2 % 2)
    return image
