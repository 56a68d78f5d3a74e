"""What the commands share: options, and one line on stderr for each failure."""

import argparse
import functools
import logging
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

from ucldehaze import __version__
from ucldehaze.errors import DehazeError, format_error
from ucldehaze.escaping import escape_control_characters

INTERRUPTED_STATUS = 130
FLAG_PARAMETERS = "overwrite|strength|white_balance|max_megapixels|input_range|series|videos|recursive|quality"
PARAMETER_ASSIGNMENT = re.compile(rf"(?<= |\()({FLAG_PARAMETERS})=(?:True|\(([^,()]+), ([^,()]+)\)|'?([\w.]*\w)'?)")
PARAMETER_SUBJECT = re.compile(rf"(?<=^error: )({FLAG_PARAMETERS})(?= must )")

type Arguments = Sequence[str] | None


class Parser(argparse.ArgumentParser):
    """An argument parser with `--version` and one-line errors."""

    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(name, description=description)
        self.add_argument("--version", action="version", version=f"ucldehaze {__version__}")

    def error(self, message: str) -> NoReturn:
        """Exit with status 2. A URL in `message` loses its credentials."""
        self.exit(2, f"error: {re.sub(r'(?<=://)\S*@', '', message)} (see {self.prog} --help)\n")


def add_model_option(parser: argparse._ActionsContainer) -> None:
    """Add `--model`."""
    parser.add_argument("--model", help="a model directory or a Hugging Face repo id (default: the bundled model)")


def add_device_option(parser: Parser) -> None:
    """Add `--device`."""
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: CUDA if there is one, else the CPU)")


def add_correction_options(parser: Parser) -> None:
    """Add `--strength` and `--white-balance`."""
    add = parser.add_argument
    add("--strength", type=float, default=1.0, help="from 0, which removes no haze, to 2 (default: 1)")
    add("--white-balance", type=float, default=0.0, metavar="AMOUNT", help="from 0 to 1: neutralize the haze's color")


def parse_positive_int(text: str) -> int:
    """Parse an integer of at least 1, as an argparse type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of at least 1, got {text!r}")
    return int(text)


def print_status(message: str) -> None:
    """Print one line on stderr, above any progress bar, with the library's Python parameters written as flags."""
    from tqdm import tqdm

    def format_flag(match: re.Match[str]) -> str:
        name, *values = filter(None, match.groups())
        return f"--{name.replace('_', '-')} {':'.join(values)}".rstrip()

    message = PARAMETER_SUBJECT.sub(format_flag, PARAMETER_ASSIGNMENT.sub(format_flag, message))
    tqdm.write(escape_control_characters(message), sys.stderr)


def silence_codecs() -> None:
    """Suppress the messages that OpenCV and Pillow print for a damaged file, in addition to our error."""
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    warnings.filterwarnings("ignore", module="PIL")


def handle_cli_errors(run: Callable[[Arguments], int]) -> Callable[..., int]:
    """Wrap a command, so that it prints logged warnings and expected errors as single lines and returns a status."""

    @functools.wraps(run)
    def main(arguments: Arguments = None) -> int:
        logger, handler = logging.getLogger("ucldehaze"), _StatusHandler()
        logger.addHandler(handler)
        try:
            return run(arguments)
        except (DehazeError, OSError, MemoryError) as error:
            print_status(f"error: {format_error(error)}")
            return 1
        except KeyboardInterrupt:
            print_status("interrupted")
            return INTERRUPTED_STATUS
        finally:
            logger.removeHandler(handler)

    return main


class _StatusHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_status(record.getMessage())
