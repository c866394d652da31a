"""First use: install what the engine needs and Slicer lacks."""

import importlib

import slicer
from slicer.i18n import tr as _

REQUIREMENTS = (
    "filelock>=3.12",
    "matplotlib>=3.7",
    "pillow>=10.1",
    "pydicom>=2.4",
    "safetensors>=0.4",
    "torch>=2.2",
    "tqdm>=4.60",
    "xxhash>=3.0",
)
"""Lower bounds only. numpy and SimpleITK are left out, so that pip never replaces Slicer's own builds."""


def missing() -> list[str]:
    """The requirements that are not met. Imports none of them."""
    return [text for text in REQUIREMENTS if not _isMet(text)]


def ensure() -> None:
    """Ask, then install what is missing. Raises RuntimeError if the user declines, CalledProcessError if pip fails."""
    if not (requirements := missing()):
        return
    try:
        from slicer.packaging import pip_ensure
    except ImportError:
        _installBeforeSlicer512(requirements)
    else:
        pip_ensure(requirements, requester=_("US Volume Registration"))
    importlib.invalidate_caches()
    if requirements := missing():
        raise RuntimeError(_("These Python packages are still missing: {names}.").format(names=", ".join(requirements)))


def _installBeforeSlicer512(requirements: list[str]) -> None:
    names = ", ".join(requirements)
    question = _("US Volume Registration needs these Python packages: {names}.\n\nDownload and install them now?")
    if slicer.util.confirmOkCancelDisplay(question.format(names=names)):
        text = _("Installing {names}. This can take several minutes.").format(names=names)
        progress = slicer.util.createProgressDialog(maximum=0, labelText=text, windowTitle=_("Installing"))
        progress.setCancelButton(None)
        progress.setModal(True)
        progress.show()
        slicer.app.processEvents()
        try:
            slicer.util.pip_install(requirements)
        finally:
            progress.close()


def _isMet(text: str) -> bool:
    from importlib import metadata  # These two take longer to import than the whole module.

    from packaging.requirements import Requirement

    requirement = Requirement(text)
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
