"""Slicer's entry point. Slicer looks up the four classes here by name."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from USVolumeRegistrationLib.example import registerSampleData
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.panel.widget import USVolumeRegistrationWidget
from USVolumeRegistrationLib.selftest import USVolumeRegistrationTest

__all__ = [
    "USVolumeRegistration",
    "USVolumeRegistrationLogic",
    "USVolumeRegistrationTest",
    "USVolumeRegistrationWidget",
]


class USVolumeRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("US Volume Registration")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.dependencies = ["SampleData", "Sequences"]
        parent.contributors = ["The USVolumeRegistration developers"]
        parent.helpText = _(
            "Fuses a CT with transesophageal echo (TEE), and keeps it fused when the probe moves. Choose the CT and "
            "the TEE, and click Fuse. Then click Register for a new volume, or Follow for live images, and check that "
            "the CT's contours lie on the ultrasound. To try it, click Load example. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = ""
        slicer.app.connect("startupCompleted()", registerSampleData)
