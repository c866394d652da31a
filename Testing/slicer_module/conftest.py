import sys

import pytest
import slicer

from Testing.slicer_host import boot

HOST = boot()  # Before the test files import the extension.


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """An empty scene. Fails the test on an exception in a Qt slot or VTK observer, which reaches no caller."""
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _traceback: escaped.append(error))
    yield HOST
    slicer.mrmlScene.Clear(0)
    HOST.qapp.processEvents()
    if escaped:
        raise escaped[0]


@pytest.fixture(scope="session")
def _module_open():
    yield
    if HOST.widget:
        HOST.unloadModule()


@pytest.fixture
def panel(host, _module_open):
    """The open module. The tests share it, and its warm child."""
    return host.openModule()


@pytest.fixture
def logic(host):
    return host.module.USVolumeRegistrationLogic()


@pytest.fixture(scope="session")
def pair():
    from usreg.simulation import probe_movement

    return probe_movement(seed=1, size=96)


@pytest.fixture(scope="session")
def ct(pair):
    return pair.ct()


@pytest.fixture(scope="session")
def beats():
    """One heartbeat as reference, and six later frames: the probe jerks before the second and is off in the fourth."""
    from usreg.simulation import Scanner
    from usreg.simulation.procedure import Procedure

    procedure = Procedure(size=64, jerks=(0.05,), no_contact=((0.25, 0.35),), scanner=Scanner(rays=(48, 48, 96)))
    return procedure.reference(8), list(procedure.frames(0.6))


@pytest.fixture
def beating(beats, ct):
    from Testing.slicer_module.scenes import Beating

    return Beating(*beats, ct)


@pytest.fixture
def story(pair, ct):
    from Testing.slicer_module.scenes import Story

    return Story(pair, ct)
