"""The scores as a table, JSON, CSV, or one self-contained HTML page."""

import base64
import csv
import io
import json
from html import escape
from pathlib import Path
from string import Template

from ucldehaze.escaping import escape_csv_formula
from ucldehaze.evaluate.metric_names import EFFECT_METRICS, METRICS
from ucldehaze.evaluate.scoring import ImageMetrics, Scores, average_metrics


def format_score(name: str, value: float | None) -> str:
    """Format the `value` of the metric `name`."""
    return "-" if value is None else f"{value:z.{METRICS[name].decimal_count}f}"


def render_text(results: list[ImageMetrics]) -> str:
    """Return the means as aligned tables."""

    def align_columns(rows: list[list[str]]) -> str:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)

    return "\n\n".join(map(align_columns, _build_tables(results)))


def render_json(results: list[ImageMetrics], method: str) -> str:
    """Return the means and every score. `method` describes what was scored."""
    images = [
        {"name": item.name, **item.result, "haze_score": item.haze_score, "input": item.input} for item in results
    ]
    summary = _summarize(results)
    report = {"method": method, "mean": summary["result"], "input": summary["input"], "images": images}
    return json.dumps(report, allow_nan=False, indent=1)


def render_csv(results: list[ImageMetrics], method: str) -> str:
    """Return one row per image: its name, its haze score, the result's metrics, and then the input's."""
    writer, names = csv.writer(text := io.StringIO(), lineterminator="\n"), list(results[0].result)
    writer.writerow(["name", "haze_score", *names, *(f"input_{name}" for name in names)])
    writer.writerows(
        [escape_csv_formula(row.name), row.haze_score, *row.result.values(), *row.input.values()] for row in results
    )
    return text.getvalue()


def render_html(results: list[ImageMetrics], method: str) -> str:
    """Return a page with the means and a comparison slider per image, worst first."""
    has_references = "psnr" in results[0].result

    def get_sort_key(item: ImageMetrics) -> float:
        return (
            (item.result["psnr"] or 0)
            if has_references
            else (item.input.get("niqe") or 0) - (item.result.get("niqe") or 0)
        )

    return Template(Path(__file__).with_name("report.html").read_text("utf-8")).substitute(
        method=escape(method),
        meanings="".join(
            f"<dt>{METRICS[name].label}</dt><dd>{escape(METRICS[name].description)}</dd>" for name in results[0].result
        ),
        count=len(results),
        order="lowest PSNR"
        if has_references
        else "NIQE that rose most"
        if "niqe" in results[0].result
        else "first name",
        tables="".join(map(_render_table, _build_tables(results))),
        figures="\n".join(map(_render_figure, sorted(results, key=get_sort_key))),
    )


def _summarize(results: list[ImageMetrics]) -> dict[str, Scores]:
    return {
        "input": average_metrics([item.input for item in results]),
        "result": average_metrics([item.result for item in results]),
    }


def _build_tables(results: list[ImageMetrics]) -> list[list[list[str]]]:
    """Split the metrics in two, so that each table fits a terminal."""
    summary = _summarize(results)
    return [
        [["", *(METRICS[name].label for name in names)]]
        + [[row, *(format_score(name, scores[name]) for name in names)] for row, scores in summary.items()]
        for names in (
            [name for name in summary["result"] if name not in EFFECT_METRICS],
            [name for name in summary["result"] if name in EFFECT_METRICS],
        )
        if names
    ]


def _render_table(rows: list[list[str]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in rows[0])
    body = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>" for name, *cells in rows[1:]
    )
    return f"<table><tr>{head}</tr>{body}</table>"


def _render_figure(results: ImageMetrics) -> str:
    input_url, output_url, *clear = (
        f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in results.previews
    )
    name = escape(results.name)
    changes = [
        f"{METRICS[key].label} {format_score(key, results.input[key])} → {format_score(key, results.result[key])}"
        for key in ("psnr", "ssim", "niqe", "veil_removed")
        if key in results.result
    ]
    changes += [f"haze score {results.haze_score:.2f}"] if results.haze_score is not None else []
    reference = "".join(f'<img class="reference" loading="lazy" alt="reference" src="{item}">' for item in clear)
    return (
        f'<figure><div class="pair"><img loading="lazy" alt="after" src="{output_url}">'
        f'<img class="before" loading="lazy" alt="before" src="{input_url}">'
        f'<input type="range" aria-label="How much of {name} shows as it was before"></div>'
        f"<figcaption>{reference}<b>{name}</b><br>{' · '.join(changes)}</figcaption></figure>"
    )
