"""`python -m training` in a clone, and `usreg train` where it is installed."""

import sys


def main(argv: list[str], prog: str) -> int:
    try:
        from . import cli
    except ModuleNotFoundError as missing:
        print(f'training needs {missing.name}: in a clone of usreg, run pip install ".[train]"', file=sys.stderr)
        return 2
    return cli.main(argv, prog)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], f"python -m {__package__}"))
