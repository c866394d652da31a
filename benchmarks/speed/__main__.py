"""Time and memory of every feature, through every interface, and beside the peers. Run it on an idle machine."""

import argparse

from benchmarks.speed import overheads, side_by_side
from benchmarks.speed.features import FEATURES
from benchmarks.speed.interfaces import INTERFACES, interfaces
from benchmarks.speed.link import link
from usreg.options import DEVICES

PARTS = {
    part.__name__: part
    for part in (
        side_by_side.register,
        side_by_side.track,
        side_by_side.busy,
        side_by_side.filters,
        side_by_side.thesis,
        side_by_side.ct,
        overheads.process,
        overheads.batch,
        overheads.follow,
        link,
        overheads.endurance,
        interfaces,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES), help="of the part `interfaces`")
parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES), help="click is Slicer")
parser.add_argument("--sizes", nargs="+", type=int, default=[64, 224, 313], help="voxels on the longest side")
parser.add_argument("--peers", nargs="*", default=["simpleitk", "elastix"], help="of the part `register`")
parser.add_argument("--device", choices=DEVICES, default="cpu")
args = parser.parse_args()
for name in args.parts:
    PARTS[name](args)
