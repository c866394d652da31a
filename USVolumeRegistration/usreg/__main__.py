"""`python -m usreg`."""

import sys

from usreg.cli import main

sys.exit(main())
