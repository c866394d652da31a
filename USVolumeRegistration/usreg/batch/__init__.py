"""Register a list of pairs."""

from usreg.batch.run import run_batch
from usreg.batch.table import RESULTS

__all__ = ["RESULTS", "run_batch"]
