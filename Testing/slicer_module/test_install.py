"""First use: nothing is installed without asking, and Slicer's own packages are never touched."""

import sys
import tomllib
from importlib import metadata
from subprocess import CalledProcessError
from types import SimpleNamespace

import pytest
from slicer import util

from Testing.slicer_host.shell import SOURCE
from Testing.slicer_module.places import TOLERANCE_MM
from USVolumeRegistrationLib import install


@pytest.fixture
def pip(monkeypatch):
    """A Slicer without torch and with an old pillow, whose installer and user the test controls."""
    state = SimpleNamespace(versions={"torch": None, "pillow": "9.0"}, agrees=True, works=True, asked=0, calls=[])
    real_version = metadata.version

    def version(name):
        if found := state.versions.get(name, real_version(name)):
            return found
        raise metadata.PackageNotFoundError(name)

    def ask(_text):
        state.asked += 1
        return state.agrees

    def pip_install(requirements):
        state.calls.append(requirements)
        if not state.works:
            raise CalledProcessError(1, "pip")
        state.versions.clear()

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setattr(util, "confirmOkCancelDisplay", ask)
    monkeypatch.setattr(util, "pip_install", pip_install)
    return state


@pytest.fixture(params=["5.10", "5.12"])
def _slicer_version(request, monkeypatch):
    def pip_ensure(requirements, *, requester):
        if not util.confirmOkCancelDisplay(requester):
            raise RuntimeError("User declined package installation")
        util.pip_install(requirements)

    if request.param == "5.12":
        monkeypatch.setitem(sys.modules, "slicer.packaging", SimpleNamespace(pip_ensure=pip_ensure))


@pytest.mark.usefixtures("pip", "_slicer_version")
def test_it_asks_installs_only_what_is_missing_and_then_registers(host, pip, panel, story):
    panel.controller.worker.stop()
    panel.enter()
    assert (pip.asked, panel.controller.worker.running) == (0, False)

    pip.agrees = False
    host.click(panel.ui.registerButton)
    assert (pip.asked, pip.calls, panel.controller.worker.running) == (1, [], False)
    assert panel.ui.detailsLabel.visible

    pip.agrees, pip.works = True, False
    host.click(panel.ui.registerButton)
    assert "could not install" in panel.ui.detailsLabel.text

    pip.works = True
    host.click(panel.ui.registerButton)
    assert pip.calls[-1] == ["pillow>=10.1", "torch>=2.2"]
    assert story.error_mm() < TOLERANCE_MM


def test_the_requirements_are_the_engines_without_what_slicer_builds_itself():
    engine = tomllib.loads((SOURCE.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    assert list(install.REQUIREMENTS) == [text for text in engine if not text.startswith(("numpy", "SimpleITK"))]
    assert not any(sign in text for text in engine for sign in ("<", "==", "~", "!"))
