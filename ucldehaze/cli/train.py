"""Train a dehazer on directories of images. Run the same command again to resume."""

from pathlib import Path

from ucldehaze.cli.common import (
    INTERRUPTED_STATUS,
    Arguments,
    Parser,
    add_device_option,
    handle_cli_errors,
    parse_positive_int,
    print_status,
    silence_codecs,
)


def _build_parser() -> Parser:
    parser = Parser("ucldehaze-train", __doc__)
    add = parser.add_argument
    add("--clear", type=Path, required=True, metavar="DIR", help="haze-free images; subdirectories are balanced")
    add("--out", type=Path, required=True, metavar="DIR", help="the model directory to write")
    add("--sky", type=Path, metavar="DIR", help="sky masks (white is sky), with the clear images' paths and stems")
    add("--hazy", type=Path, metavar="DIR", help="real hazy images, unrelated to the clear ones")
    add("--validation", type=Path, metavar="DIR", help="pairs to score at each save: DIR/hazy, and DIR/gt or DIR/clear")
    add("--recipe", choices=["default", "finetune", "paper"], help="default: finetune with --init, else default")
    add("--ablation", choices=["base", "v1", "v2", "v3", "v4", "v5"], help="a variant of the paper's recipe")
    add("--config", type=Path, metavar="FILE.toml", help="settings that override the recipe's")
    add("--init", metavar="MODEL", help="start from a model directory, a Hugging Face repo id or 'bundled'")
    add("--steps", type=parse_positive_int, help="the length of the schedule")
    add("--minutes", type=float, help="stop and save after this long; the schedule stays the same")
    add("--seed", type=int)
    add_device_option(parser)
    return parser


@handle_cli_errors
def main(arguments: Arguments) -> int:
    """Run `ucldehaze-train` and return its exit status."""
    args = _build_parser().parse_args(arguments)

    from ucldehaze.train.checkpoint import load_checkpoint
    from ucldehaze.train.loop import train
    from ucldehaze.train.recipe import load_recipe
    from ucldehaze.train.run import DataPaths

    recipe = load_recipe(
        args.recipe or ("finetune" if args.init else "default"),
        resumed_settings=checkpoint.fingerprint if (checkpoint := load_checkpoint(args.out)) else None,
        ablation=args.ablation,
        config_path=args.config,
        steps=args.steps,
        seed=args.seed,
    )
    del checkpoint  # its tensors are read again where they are needed
    silence_codecs()
    paths = DataPaths(args.clear, args.sky, args.hazy, args.validation, args.init)
    result = train(recipe, paths, args.out, device=args.device, minutes=args.minutes)
    hint = "; the same command resumes" if result.step < result.step_count else ""
    print_status(f"saved {args.out} at step {result.step} of {result.step_count}{hint}")
    return INTERRUPTED_STATUS if result.is_interrupted else 0


if __name__ == "__main__":  # torchrun -m starts here
    raise SystemExit(main())
