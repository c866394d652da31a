"""Volumes a second through the panel's Follow switch, against `usreg.Tracker` on the same volumes.

A new volume is written into the node as soon as the last one has gone to the child, so the child never waits for
the source. That copy stands for OpenIGTLink's, and is inside the time. The views are not drawn.
"""

import argparse
import statistics
import time
from functools import partial
from itertools import cycle, islice

import numpy as np
import slicer

from Testing.slicer_host import boot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=224, help="voxels along each side")
    parser.add_argument("--updates", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    host = boot()
    import usreg
    from Testing.slicer_module.places import to_world
    from Testing.slicer_module.scenes import add_sequence, add_volume
    from usreg.simulation import mean_error_mm, probe_movement
    from usreg.simulation.procedure import Procedure

    procedure = Procedure(size=args.size)
    reference, recorded = procedure.reference(), list(procedure.frames(1.0))
    frames = list(islice(cycle(recorded + recorded[-2:0:-1]), args.updates))  # To and fro, so that nothing jumps.
    add_volume(probe_movement(size=32).ct(), "CT")
    add_sequence(reference, "reference")
    live = add_volume(frames[0].volume, "live")
    tracker, panel = usreg.Tracker(tuple(reference)), host.openModule()
    host.click(panel.ui.followButton)
    worker, follower = panel.controller.worker, panel.controller.follower
    if not panel.controller.following:
        raise SystemExit(panel.ui.detailsLabel.text)

    def through_engine() -> int:
        return sum(tracker.update(frame.volume).trusted for frame in frames)

    def has_tracked(count: int) -> bool:
        return follower.updates >= count

    def through_follow() -> int:
        first, trusted = follower.updates, 0
        for number, frame in enumerate(frames):
            np.copyto(slicer.util.arrayFromVolume(live), frame.volume.voxels)
            live.GetImageData().Modified()
            host.waitUntil(partial(has_tracked, first + number))
            trusted += bool(number) and follower.latest.trusted
        host.waitUntil(lambda: not worker.busy)
        if follower.updates - first != len(frames):
            raise SystemExit(f"Follow tracked {follower.updates - first} of {len(frames)} volumes")
        return trusted + follower.latest.trusted

    rates: dict[str, list[float]] = {"usreg.Tracker": [], "Follow": []}
    trusted = {}
    for _ in range(args.rounds + 1):
        for name, run in zip(rates, (through_engine, through_follow), strict=True):
            time.sleep(0.3)  # Until the other process's threads stop spinning.
            start = time.perf_counter()
            trusted[name] = run()
            rates[name].append(len(frames) / (time.perf_counter() - start))
    error = mean_error_mm(reference[0], to_world(live), frames[-1].moving_to_fixed)
    host.unloadModule()

    medians = {name: statistics.median(values[1:]) for name, values in rates.items()}
    print(f"{args.size}-voxel volumes, medians of {args.rounds} rounds after one to warm up")
    for name, rate in medians.items():
        print(f"{name:14}{rate:6.1f} volumes a second, {trusted[name]} of {len(frames)} trusted")
    print(f"Follow reaches {medians['Follow'] / medians['usreg.Tracker']:.0%}; its last pose is {error:.2f} mm off")


if __name__ == "__main__":
    main()
