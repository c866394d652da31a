"""What all tests share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings that USREG_DATA names. Without it the test is skipped."""
    if not os.environ.get("USREG_DATA"):
        pytest.skip("set USREG_DATA to run on real recordings")
    return Path(os.environ["USREG_DATA"])


@pytest.fixture(scope="session")
def simulated_pair():
    """One simulated probe movement, made once."""
    from usreg.simulation import probe_movement

    return probe_movement(seed=0)
