"""What each kind of row does."""

from usreg.batch.jobs.job import Job
from usreg.batch.jobs.locate import Locate
from usreg.batch.jobs.register import Register
from usreg.batch.jobs.track import Track

JOBS: dict[str, type[Job]] = {"register": Register, "locate": Locate, "track": Track}
