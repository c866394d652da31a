"""One procedural chest, and views of it, made once."""

import numpy as np
import pytest

from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest


@pytest.fixture(scope="session")
def chest():
    return Chest.procedural(Heart(20), spacing_mm=2.0)


@pytest.fixture(scope="session")
def stranger():
    return Chest.procedural(Heart(21), spacing_mm=2.4)


@pytest.fixture(scope="session")
def volume_view(chest):
    return chest.view(chest.probe(np.random.default_rng(0), flat=False), Scanner(), flat=False, size=80, seed=0)


@pytest.fixture(scope="session")
def image_view(chest):
    return chest.view(chest.probe(np.random.default_rng(1), flat=True), Scanner(), flat=True, size=200, seed=0)


@pytest.fixture(scope="session")
def slice_pair(chest):
    return chest.slice_pair(np.random.default_rng(2), Scanner())
