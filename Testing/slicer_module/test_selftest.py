import pytest

from USVolumeRegistration import USVolumeRegistrationTest

__all__ = ["USVolumeRegistrationTest"]  # pytest collects the class that Slicer runs.
pytestmark = pytest.mark.usefixtures("panel")
