"""`python -m training`."""

import sys

if __name__ == "__main__":
    try:
        from training.cli import main
    except ModuleNotFoundError as missing:
        print(f'training needs {missing.name}: run pip install -e ".[train]"', file=sys.stderr)
        sys.exit(2)
    sys.exit(main())
