"""Run the usreg command line inside Slicer, and always make Slicer exit with its status.

Slicer --no-splash --no-main-window --python-script headless.py register FIXED MOVING -o probe.tfm
Slicer --no-splash --no-main-window --python-script headless.py batch pairs.csv -o DIR
"""

import sys
import traceback
from pathlib import Path


def run(arguments: list[str]) -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from USVolumeRegistrationLib import install

    if missing := install.missing():  # There is nobody to ask.
        command = " ".join(f'"{requirement}"' for requirement in missing)
        print(f"Python packages are missing. Run: PythonSlicer -m pip install {command}", file=sys.stderr)
        return 2
    from usreg.cli import main

    return main(arguments)


if __name__ == "__main__":
    try:
        status = run(sys.argv[1:])
    except (Exception, KeyboardInterrupt):  # Slicer would print it, and then wait for ever.
        traceback.print_exc()
        status = 1
    sys.exit(status)
