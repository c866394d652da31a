"""The simulated example as scene nodes, and its entry in Sample Data."""

from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from USVolumeRegistrationLib.scene.request import Request
from USVolumeRegistrationLib.scene.volumes import addVolume


def addExample(example: dict[str, Any]) -> Request:
    """Add what `jobs.example` made: a CT, a reference volume, and a volume from after the probe moved."""
    ct = addVolume(example["ct"], _("Example CT"))
    ct.GetDisplayNode().AutoWindowLevelOff()
    ct.GetDisplayNode().SetWindowLevel(800, 150)
    fixed = addVolume(example["fixed"], _("Example reference TEE"))
    return Request(fixed, addVolume(example["moving"], _("Example new TEE")), ct=ct)


def registerSampleData() -> None:
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=_("US Volume Registration"),
        sampleName="SimulatedTEEWithCT",
        uris="",  # Nothing is downloaded, but Sample Data fails on None.
        nodeNames="SimulatedTEEWithCT",
        customDownloader=_loadFromSampleData,
        thumbnailFileName=str(Path(__file__).parents[1] / "Resources/Icons/USVolumeRegistration.png"),
    )


def _loadFromSampleData(_source: object) -> None:
    slicer.util.selectModule("USVolumeRegistration")
    slicer.util.getModuleWidget("USVolumeRegistration").onExample()
