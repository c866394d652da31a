"""Rigid registration of 3D ultrasound volumes.

Names are imported on first use, so that `import usreg` loads neither torch nor SimpleITK.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from usreg.options import VERSION

if TYPE_CHECKING:
    from usreg.ct.landmarks import Landmarks as Landmarks
    from usreg.ct.location import locate as locate
    from usreg.ct.slices import register_slice as register_slice
    from usreg.errors import InputError as InputError
    from usreg.files import read_sequence as read_sequence
    from usreg.files import read_volume as read_volume
    from usreg.registration import register as register
    from usreg.reports.showing import picture as picture
    from usreg.result import Registration as Registration
    from usreg.scan.filters import bilateral as bilateral
    from usreg.scan.filters import nlm as nlm
    from usreg.scan.filters import preprocess as preprocess
    from usreg.scan.resample import resample as resample
    from usreg.tracking.mosaic import Mosaic as Mosaic
    from usreg.tracking.mosaic import stitch as stitch
    from usreg.tracking.phases import cardiac_phases as cardiac_phases
    from usreg.tracking.tracker import Tracker as Tracker
    from usreg.volume import Volume as Volume

__version__ = VERSION

_HOMES = {
    "InputError": "errors",
    "Mosaic": "tracking.mosaic",
    "Landmarks": "ct.landmarks",
    "Registration": "result",
    "Tracker": "tracking.tracker",
    "Volume": "volume",
    "bilateral": "scan.filters",
    "cardiac_phases": "tracking.phases",
    "locate": "ct.location",
    "nlm": "scan.filters",
    "picture": "reports.showing",
    "preprocess": "scan.filters",
    "read_sequence": "files",
    "read_volume": "files",
    "register": "registration",
    "register_slice": "ct.slices",
    "resample": "scan.resample",
    "stitch": "tracking.mosaic",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'usreg' has no attribute {name!r}")
    return getattr(import_module(f"usreg.{_HOMES[name]}"), name)
