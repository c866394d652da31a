"""A CT of a chest, and ultrasound from its esophagus, for the tests of Fuse."""

from functools import cache

import numpy as np

from Testing.slicer_module.places import A, relative, rigid
from Testing.slicer_module.scenes import add_markups, add_transform, add_volume
from usreg.simulation import Heart, Scanner
from usreg.simulation.chest import Chest

CURVE, POINTS = "vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsFiducialNode"


@cache
def chest():
    return Chest.procedural(Heart(0))


@cache
def view(flat=False, moved=False):
    pose = chest().probe(np.random.default_rng(0), flat=flat) @ rigid(15 * moved, (0, 0, 1), (4 * moved, 0, 0))
    return chest().view(pose, Scanner(), flat=flat, size=192 if flat else 96, seed=int(moved))


class Scene:
    """A CT with its esophagus, both under a manual transform, and an ultrasound that is nowhere near."""

    def __init__(self, flat=False, manual=A):
        self.pair = view(flat)
        self.ct, self.fixed = add_volume(chest().ct, "CT"), add_volume(self.pair.fixed, "TEE")
        self.esophagus = add_markups(CURVE, chest().esophagus, "esophagus")
        self.manual = add_transform(manual, self.ct, self.esophagus, name="manual")

    def choose(self, host, panel, **nodes):
        host.qapp.processEvents()
        for role, node in {"fixed": self.fixed, "esophagus": self.esophagus, **nodes}.items():
            getattr(panel.ui, f"{role}Selector").setCurrentNode(node)

    def error_mm(self):
        return self.pair.error_mm(relative(self.fixed, self.ct))
