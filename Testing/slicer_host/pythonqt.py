"""PySide6 made to behave like Slicer's `qt` module, and to raise where PythonQt would.

A Qt property is an attribute and hides its getter, a wrapped object takes no new attributes, nothing takes keyword
arguments, and a signal is connected by its C++ signature.
"""

import inspect
import types

from PySide6 import QtCore, QtGui, QtWidgets

from Testing.slicer_host.widgets import UiLoader


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Wrapper(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value.native if isinstance(value, Wrapper) else value


class Wrapper:
    def __init__(self, native):
        vars(self)["native"] = native

    def _property(self, name):
        meta = self.native.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if found := self._property(name):
            return found.read(self.native)
        method = getattr(self.native, name)
        return lambda *arguments: wrap(method(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        found = self._property(name)
        if not (found and found.write(self.native, value)):
            raise AttributeError(f"cannot set {name!r} of {type(self.native).__name__} to {value!r}")

    def connect(self, signature, slot):
        """A function or method gets as many of the signal's arguments as it takes. Any other callable gets all."""
        declared = getattr(self.native, "SIGNATURES", ())
        if signature not in declared and self.native.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self.native).__name__} has no signal {signature}")
        name, _, types_ = signature.rstrip(")").partition("(")
        count = len(types_.split(",")) if types_ else 0
        if inspect.isfunction(slot) or inspect.ismethod(slot):
            count = min(count, len(inspect.signature(slot).parameters))
        receivers = (lambda: slot(), lambda a: slot(a), lambda a, b: slot(a, b))
        getattr(self.native, name).connect(receivers[count])


class _Class:
    def __init__(self, native):
        self._native = native

    def __call__(self, *arguments):
        return wrap(self._native(*map(unwrap, arguments)))

    def __getattr__(self, name):
        return getattr(self._native, name)


def _find(name):
    for library in (types.SimpleNamespace(QUiLoader=UiLoader), QtWidgets, QtGui, QtCore):
        if name.startswith("Q") and hasattr(library, name):
            return _Class(getattr(library, name))
    raise AttributeError(f"module 'qt' has no attribute {name!r}")


qt = types.ModuleType("qt")
qt.__getattr__ = _find
