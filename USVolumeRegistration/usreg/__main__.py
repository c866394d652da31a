"""`python -m usreg`."""

import sys

from usreg.cli import program

sys.exit(program())
