"""NIQE (Mittal et al. 2013): the distance of an image's local statistics from those of pristine images.

The bundled model is our own fit. Scores are comparable with published ones only with the authors' `.mat` model.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from ucldehaze.atomic import write_atomically
from ucldehaze.errors import DehazeError, require_extra
from ucldehaze.evaluate.scene_statistics import compute_distribution_mean, fit_asymmetric_gaussian, normalize_contrast

with require_extra("eval"):
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

BUNDLED_MODEL_PATH = Path(__file__).with_name("pristine.json")
PATCH_SIZE, FEATURE_COUNT = 96, 36
MIN_RELATIVE_SHARPNESS = 0.75  # of an image's sharpest patch; only such patches are fitted
HALVING_KERNEL = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # antialiased bicubic, as MATLAB's `imresize`


class NiqeModel(NamedTuple):
    """A Gaussian over the features of pristine patches."""

    mean: np.ndarray
    covariance: np.ndarray
    is_bicubic: bool = False  # how its second scale was downsampled: as by the authors, or by area

    @classmethod
    def fit(cls, images: Iterable[np.ndarray]) -> Self:
        """Fit a model to the sharp patches of uint8 RGB `images`."""
        patch_sets = (_extract_patch_features(image, is_bicubic=False) for image in images)
        features = np.concatenate(
            [values[sharpness > MIN_RELATIVE_SHARPNESS * sharpness.max(initial=0)] for values, sharpness in patch_sets]
        )
        if len(features) <= FEATURE_COUNT:
            raise DehazeError(
                f"only {len(features)} sharp patches of {PATCH_SIZE} pixels were found: use more or larger images"
            )
        return cls(features.mean(0), np.cov(features.T))

    @classmethod
    def load(cls, path: Path = BUNDLED_MODEL_PATH) -> Self:
        """Read a JSON file from `save`, or the authors' `modelparameters.mat`."""
        is_matlab = (content := path.read_bytes()).startswith(b"MATLAB")
        keys = ("mu_prisparam", "cov_prisparam") if is_matlab else ("mean", "covariance")
        try:
            stored = loadmat(path, variable_names=keys) if is_matlab else json.loads(content)
            mean, covariance = (np.array(stored[key], float) for key in keys)
            return cls(mean.reshape(FEATURE_COUNT), covariance.reshape(FEATURE_COUNT, FEATURE_COUNT), is_matlab)
        except (ValueError, KeyError, TypeError, OSError, NotImplementedError, MatReadError) as error:
            raise DehazeError(
                f"{path} is not a NIQE model with {keys[0]} and {keys[1]}: make one with --fit-niqe"
            ) from error

    def save(self, path: Path) -> None:
        """Write the model as JSON."""
        write_atomically(
            path, json.dumps({"mean": self.mean.tolist(), "covariance": self.covariance.tolist()}).encode()
        )


def niqe(image: np.ndarray, pristine: NiqeModel | None = None) -> float | None:
    """Return the score of uint8 RGB `image`; lower is more natural. None if fewer than two patches have texture."""
    model = pristine or NiqeModel.load()
    features, _ = _extract_patch_features(image, is_bicubic=model.is_bicubic)
    if len(features) < 2:
        return None
    difference = model.mean - features.mean(0)
    return float(np.sqrt(difference @ np.linalg.pinv((model.covariance + np.cov(features.T)) / 2) @ difference))


def _extract_patch_features(image: np.ndarray, *, is_bicubic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the sharpness of each patch that has texture."""
    height, width = (size // PATCH_SIZE * PATCH_SIZE for size in image.shape[:2])
    if not height or not width:
        return np.empty((0, FEATURE_COUNT)), np.empty(0)
    gray = cv2.cvtColor(image[:height, :width], cv2.COLOR_RGB2GRAY).astype(np.float64)
    if is_bicubic:
        half = cv2.sepFilter2D(gray, -1, HALVING_KERNEL, HALVING_KERNEL, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)[
            ::2, ::2
        ]
    else:
        half = cv2.resize(gray, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    with np.errstate(invalid="ignore", divide="ignore"):  # a flat patch has no statistics
        (fine, sharpness), (coarse, _) = _compute_features(gray, PATCH_SIZE), _compute_features(half, PATCH_SIZE // 2)
    features = np.hstack([fine, coarse])
    is_textured = np.isfinite(features).all(1)
    return features[is_textured], sharpness[is_textured]


def _compute_features(gray: np.ndarray, patch_size: int) -> tuple[np.ndarray, np.ndarray]:
    def split_into_patches(values: np.ndarray) -> np.ndarray:
        grid = values.reshape(-1, patch_size, values.shape[1] // patch_size, patch_size)
        return grid.swapaxes(1, 2).reshape(-1, patch_size, patch_size)

    patches, deviations = map(split_into_patches, normalize_contrast(gray, 255))
    patches = patches.round(9)  # so that a flat patch is exactly 0
    shape, left, right = fit_asymmetric_gaussian(patches.reshape(len(patches), -1))
    features = [shape, (left + right) / 2]
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        products = patches * np.roll(patches, shift, (1, 2))
        shape, left, right = fit_asymmetric_gaussian(products.reshape(len(patches), -1))
        features += [shape, compute_distribution_mean(shape, left, right), left, right]
    return np.stack(features, 1), deviations.mean((1, 2))
