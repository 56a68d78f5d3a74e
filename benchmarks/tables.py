"""Markdown tables on stdout."""

from collections.abc import Sequence


def print_row(*cells: object) -> None:
    """Print one row at once, since the next may take minutes."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(cells: Sequence[str]) -> None:
    """Start a table."""
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
