"""The keys of the metrics, with their labels and descriptions."""

from typing import NamedTuple


class Metric(NamedTuple):
    """How a metric is presented."""

    label: str
    description: str
    decimal_count: int = 2


METRICS = {
    "psnr": Metric("PSNR dB", "pixel-wise closeness to the reference; higher is better"),
    "ssim": Metric("SSIM", "structural similarity to the reference; 1 is identical", 3),
    "ciede2000": Metric("CIEDE2000", "the mean color difference from the reference; lower is better"),
    "contrast_gain": Metric("contrast gain", "the increase in local contrast"),
    "e": Metric("e", "newly visible edges, as a fraction of the input's"),
    "r_bar": Metric("r-bar", "the ratio of gradients on visible edges"),
    "sigma": Metric("sigma", "the fraction of pixels that became black or white; lower is better", 4),
    "niqe": Metric("NIQE", "the distance from the statistics of clear images; lower is better"),
    "brisque": Metric("BRISQUE", "predicted distortion, from 0 to 100; lower is better"),
    "veil_removed": Metric("veil removed", "the relative decrease of the dark channel"),
    "contrast_x": Metric("contrast x", "fine contrast, as a multiple of the input's"),
    "clipped_pct": Metric("clipped %", "the pixels that became nearly black or white; lower is better"),
    "lightness_x": Metric("lightness x", "mean lightness, as a multiple of the input's"),
    "cast_added": Metric("cast added", "chroma added to the brightest fifth; below 0, a cast was removed"),
    "sky_noise_x": Metric("sky noise x", "noise in the flattest regions, as a multiple of the input's"),
}
REFERENCE_METRICS, PAPER_METRICS, EFFECT_METRICS = tuple(METRICS)[:3], tuple(METRICS)[:9], tuple(METRICS)[9:]
METRIC_GROUPS = {"paper": PAPER_METRICS, "effects": EFFECT_METRICS, "all": tuple(METRICS)}
