"""`python -m ucldehaze` is the `ucldehaze` command."""

from ucldehaze.cli.dehaze import main

if __name__ == "__main__":
    raise SystemExit(main())
