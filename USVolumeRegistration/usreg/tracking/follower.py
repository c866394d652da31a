"""One probe, followed through volumes and planes in turn."""

from collections.abc import Sequence

import numpy as np

from usreg.align.estimation import Estimate
from usreg.errors import InputError
from usreg.scan.inputs import as_ultrasound
from usreg.tracking.planes.fit import unturned
from usreg.tracking.planes.follower import PlaneFollower
from usreg.tracking.reference import Reference
from usreg.tracking.volumes import VolumeFollower
from usreg.trust.volumes import OffPhase
from usreg.volume import Volume


class Follower:
    """Each mode starts from where the other left the probe."""

    def __init__(self, reference: Reference) -> None:
        self._volumes = VolumeFollower(reference)
        self.map = self._volumes.map
        self._planes = PlaneFollower(self.map)
        self._pose, self._outline = np.eye(4), self.map.views[0].outline
        """Of the last volume that was found."""
        self._probe: np.ndarray | None = None
        """The probe's pose in the last plane that was found since."""

    def locate(self, images: Sequence[Volume]) -> tuple[np.ndarray, Estimate, bool]:
        """The middle of the first image's sector, its estimate, and whether a heartbeat is being recorded."""
        flat = [min(image.voxels.shape) == 1 for image in images]
        if flat == [False]:
            return self._locate_volume(as_ultrasound(images[0], "live"))
        if flat not in ([True], [True, True]):
            raise InputError(
                f"live: expected a volume, a 2D image or two 2D images, got {sum(flat)} 2D and {flat.count(False)} 3D"
            )
        start = self._last_probe() if self._probe is None else self._probe
        centre, found, probe = self._planes.locate(images, start)
        self._probe = self._probe if probe is None else probe
        return centre, found if self._volumes.knows_the_beat else found.adding(OffPhase(self.map.limit_mm)), False

    def _locate_volume(self, volume: Volume) -> tuple[np.ndarray, Estimate, bool]:
        guess = self._pose
        if self._probe is not None:  # the plane's angle says nothing of the volume's, which is taken to be as it was
            before = self._last_probe()
            guess = unturned(self._probe, before) @ np.linalg.solve(before, self._pose)
        scan, found, outline = self._volumes.locate(volume, guess)
        if outline is not None:
            self._pose, self._outline, self._probe = found.moving_to_fixed, outline, None
            self._planes.forget()
        return scan.centre, found, self._volumes.learning

    def _last_probe(self) -> np.ndarray:
        """A zoomed box may have no apex of its own, and then has the reference's."""
        for outline in self._outline, self.map.views[0].outline:
            if outline.probe is not None:
                return self._pose @ outline.probe
        raise InputError("reference: it is no pyramid or cone, so the probe's place in 2D images is unknown")
