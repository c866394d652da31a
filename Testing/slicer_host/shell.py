"""Stands in for the desktop application: `slicer.app`, module loading and the PythonSlicer launcher."""

import functools
import importlib
import os
import re
import shlex
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
from PySide6 import QtCore, QtWidgets

from Testing.slicer_host import base_classes, sample_data
from Testing.slicer_host.data_model import DataModel
from Testing.slicer_host.layout import LayoutManager
from Testing.slicer_host.pythonqt import qt
from Testing.slicer_host.widgets import qMRMLNodeComboBox

NAME = "USVolumeRegistration"
SOURCE = Path(__file__).parents[2] / NAME


class ModuleParent:
    """qSlicerScriptedLoadableModule, which takes no other attributes."""

    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "path", "title")


class Host:
    def __init__(self, moduleFolder):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qapp = QtWidgets.QApplication([])
        self._temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self._temporary.name)
        self.model = DataModel(self.folder)
        self.layout = LayoutManager(self.model)
        self.widget = None
        self._addLauncher()
        signals = {"startupCompleted()": []}
        self._addShell(signals)

        sys.path.insert(0, str(moduleFolder))
        # The classes of other modules, such as Markups, need not be there yet when Slicer loads this one.
        late = {
            name: value
            for name, value in vars(slicer).items()
            if re.search("Markups|ModuleMRML|ModuleLogic", repr(value))
        }
        for name in late:
            delattr(slicer, name)
        self.module = importlib.import_module(NAME)
        parent = slicer.modules.usvolumeregistration = ModuleParent()
        parent.path = self.module.__file__
        getattr(self.module, NAME)(parent)
        vars(slicer).update(late)
        for slot in signals["startupCompleted()"]:
            slot()

    def _addLauncher(self):
        """Like the real launcher, it stays between Slicer and Python, so a kill does not reach the interpreter."""
        self.launcher = self.folder / "bin/PythonSlicer"
        self.launcher.parent.mkdir()
        self.launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
        self.launcher.chmod(0o755)
        os.environ["PATH"] = f"{self.launcher.parent}{os.pathsep}{os.environ['PATH']}"

    def _addShell(self, signals):
        i18n = ModuleType("slicer.i18n")
        i18n.tr, i18n.translate = (lambda text: text), (lambda _context, text: text)
        sys.modules.update(
            {"qt": qt, "SampleData": sample_data, "slicer.i18n": i18n, "slicer.ScriptedLoadableModule": base_classes}
        )
        slicer.modules = SimpleNamespace(
            **{
                name.lower(): SimpleNamespace(logic=lambda logic=logic: logic)
                for name, logic in self.model.logics.items()
            }
        )
        slicer.app = SimpleNamespace(
            applicationName="Slicer",
            temporaryPath=str(self.folder),
            connect=lambda signature, slot: signals[signature].append(slot),
            layoutManager=lambda: self.layout,
            processEvents=self.qapp.processEvents,
            testingEnabled=lambda: True,
            topLevelWidgets=list,
        )
        slicer.util.selectModule = lambda name: {NAME: self.openModule}[name]()
        slicer.util.getModuleWidget = lambda name: {NAME: self.widget or self.openModule()}[name]

    def openModule(self):
        """Select the module, in the order of calls that Slicer uses."""
        if not self.widget:
            parent = qt.QWidget()
            parent.setLayout(qt.QVBoxLayout())
            parent.layout().setSizeConstraint(qt.QLayout.SetNoConstraint)
            self.widget = getattr(self.module, f"{NAME}Widget")(parent)
            self.widget.setup()
            parent.show()
        self.widget.enter()
        return self.widget

    def unloadModule(self):
        """What quitting Slicer does to the panel."""
        widget, self.widget = self.widget, None
        widget.exit()
        widget.cleanup()
        for selector in widget.parent.native.findChildren(qMRMLNodeComboBox):
            selector.setMRMLScene(None)
        widget.parent.close()

    def waitUntil(self, condition, seconds=180):
        """Run the event loop, as an idle Slicer does."""
        deadline, tick = time.monotonic() + seconds, QtCore.QTimer()
        tick.start(50)
        self.qapp.processEvents()
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"still waiting after {seconds} s")
            self.qapp.processEvents(QtCore.QEventLoop.WaitForMoreEvents)

    def banner(self):
        """The text that all views show, or "" if they show none."""
        self.qapp.processEvents()
        (text,) = {" ".join(view.texts()) for view in map(self.layout.views.__getitem__, [*self.model.views, "3D"])}
        return text

    def click(self, button):
        """Click a button that the user could click, and wait for the work that it starts."""
        self.qapp.processEvents()
        if not button.enabled:
            raise RuntimeError(f"{button.name} is disabled: {self.widget.ui.hintLabel.text}")
        button.click()
        self.waitUntil(lambda: not self.widget.controller.worker.busy)


@functools.cache
def boot(moduleFolder=SOURCE):
    """Start the host and load the module, once in a process."""
    return Host(moduleFolder)
