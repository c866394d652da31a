"""Small simulated loops with a known probe motion, and their files."""

from dataclasses import replace
from functools import cache

import numpy as np

from usreg.files.sequence import Index
from usreg.files.write_sequences import write_volume_sequence
from usreg.simulation import Scanner
from usreg.simulation.procedure import Procedure, Stage

_PROCEDURE = Procedure(
    seed=1,
    size=56,
    rate_hz=8,
    beats_per_minute=60,
    jerks=(0.9,),
    no_contact=((0.45, 0.55),),
    drift=0,
    scanner=Scanner(rays=(32, 32, 64)),
)


@cache
def heartbeat():
    """Eight frames from end-diastole, an eighth of a second apart."""
    return _PROCEDURE.reference(8)


@cache
def live():
    """Two beats at the same rate. Frame 4 is out of contact, and from frame 8 on the probe has turned by 35 degrees."""
    return list(_PROCEDURE.frames(2))


@cache
def biplane():
    """Five frames with planes at 30 and 120 degrees, with the probe where it was for the heartbeat."""
    return list(replace(_PROCEDURE, no_contact=(), stages=(Stage(0, planes_deg=(30, 120)),)).frames(7 / 8))[2:]


def write_loop(path, volumes):
    index = Index.of(len(volumes), np.arange(len(volumes)) / 8)
    write_volume_sequence((volume.voxels for volume in volumes), volumes[0], True, index, path)
