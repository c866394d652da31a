import pytest

from usreg.simulation import Scanner
from usreg.simulation.procedure import Procedure


@pytest.fixture(scope="package")
def procedure():
    return Procedure(2, 60, jerks=(0.8,), no_contact=((1.3, 1.5),), scanner=Scanner(rays=(36, 36, 72)))


@pytest.fixture(scope="package")
def heartbeat(procedure):
    return procedure.reference(8)
