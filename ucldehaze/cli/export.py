"""Write the dehazer as one ONNX graph: by default from and to float NCHW RGB in [0, 1], at any batch size and size."""

import logging
import warnings
from pathlib import Path

from ucldehaze.cli.common import (
    Arguments,
    Parser,
    add_correction_options,
    add_model_option,
    handle_cli_errors,
    parse_positive_int,
)


def _parse_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return parse_positive_int(width), parse_positive_int(height)


@handle_cli_errors
def main(arguments: Arguments) -> int:
    """Run `ucldehaze-export` and return its exit status."""
    parser = Parser("ucldehaze-export", __doc__)
    parser.add_argument("output", type=Path, metavar="MODEL.onnx")
    add_correction_options(parser)
    parser.add_argument("--size", type=_parse_size, metavar="WxH", help="fix the shape, with a batch size of 1")
    parser.add_argument("--uint8", action="store_true", help="use NHWC uint8 for the input and the output")
    parser.add_argument("--score", action="store_true", help="add the haze score as a second output")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    add_model_option(parser)
    args = parser.parse_args(arguments)

    from ucldehaze.batch.job import validate_replaceable
    from ucldehaze.dehazer import Dehazer
    from ucldehaze.export import export_onnx

    validate_replaceable(args.output, overwrite=args.overwrite)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):  # they log each operator that they lack or skip
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        settings = {name: getattr(args, name) for name in ("strength", "white_balance", "size", "uint8", "score")}
        export_onnx(Dehazer.from_pretrained(args.model, device="cpu"), args.output, **settings)
    return 0
