"""Register, locate or track every row of a list."""

from usreg.batch.report import REPORT
from usreg.batch.run import run_batch
from usreg.batch.table import RESULTS

__all__ = ["REPORT", "RESULTS", "run_batch"]
