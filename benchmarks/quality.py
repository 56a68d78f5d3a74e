"""Print the quality tables of docs/results.md: python benchmarks/quality.py TEST_DIR [--model M]

TEST_DIR has sots/, hsts/, ohaze/ and nhhaze/, each with hazy/ and clear/; and the plain directories hazy/, night/,
dust/, traffic/, large/ and clear/. `ucldehaze-eval` prints the same figures for any one of them.
"""

import argparse
from pathlib import Path

import torch
from baselines import apply_dark_channel_prior
from tables import print_header, print_row

from ucldehaze import Dehazer
from ucldehaze.evaluate.metric_names import EFFECT_METRICS, METRICS, PAPER_METRICS, REFERENCE_METRICS
from ucldehaze.evaluate.report import format_score
from ucldehaze.evaluate.scoring import ResizePolicy, average_metrics, score_directory

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--model")
args = parser.parse_args()
torch.set_num_threads(1)  # the metrics use the cores
methods = {"dark channel prior": apply_dark_channel_prior, "ucldehaze": Dehazer.from_pretrained(args.model).dehaze}


def print_table(metrics: tuple[str, ...], datasets: dict[str, tuple[str, str | None, ResizePolicy]]) -> None:
    """Print the input's and each method's means. A dataset is its directory, that of its references, and its size."""
    print_header(["set", "method", *(METRICS[name].label for name in metrics)])
    for title, (hazy_name, reference_name, resize) in datasets.items():
        rows, references = {}, reference_name and args.data / reference_name
        for name, method in methods.items():
            results = score_directory(
                args.data / hazy_name, method, reference_directory=references, resize=resize, metrics=metrics
            )
            rows["input"] = average_metrics([result.input for result in results])
            rows[name] = average_metrics([result.result for result in results])
        for name, scores in rows.items():
            label = f"{title} ({len(results)})" if name == "input" else ""
            print_row(label, name, *(format_score(key, scores[key]) for key in metrics))


paired = {name: (f"{name}/hazy", f"{name}/clear", ResizePolicy()) for name in ("sots", "hsts", "ohaze", "nhhaze")}
paired |= {f"{name} at 256x256": (*paired[name][:2], ResizePolicy(square=256)) for name in ("sots", "hsts")}
print_table(REFERENCE_METRICS, paired | {"clear": ("clear", "clear", ResizePolicy())})
unpaired = {name: (name, None, ResizePolicy(longest=512)) for name in ("hazy", "night", "dust", "traffic", "large")}
print_table(EFFECT_METRICS, unpaired)
print_table(PAPER_METRICS[len(REFERENCE_METRICS) :], {name: unpaired[name] for name in ("hazy", "traffic")})
