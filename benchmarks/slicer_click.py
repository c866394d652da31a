"""Time from a click on Register to the transform in the scene, against `usreg.register` on the same pair.

Run from the repository root: python -m benchmarks.slicer_click
"""

import argparse
import statistics
import time

import slicer

from Testing.slicer_host import boot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=224, help="voxels along each side")
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args()

    host = boot()
    import usreg
    from usreg.simulation import probe_movement

    pair = probe_movement(size=args.size)
    volumes = {"CT": pair.ct(), "fixed": pair.fixed, "moving": pair.moving}
    nodes = {name: slicer.util.addVolumeFromArray(v.voxels, v.voxel_to_world, name) for name, v in volumes.items()}
    panel = host.openModule()
    direct, clicked = [], []
    for _ in range(args.repeats + 1):
        start = time.perf_counter()
        usreg.register(pair.fixed, pair.moving)
        direct.append(1000 * (time.perf_counter() - start))
        time.sleep(0.3)  # Until this process's threads stop spinning, which would slow the child.
        start = time.perf_counter()
        host.click(panel.ui.registerButton)
        clicked.append(1000 * (time.perf_counter() - start))
        output = nodes["moving"].GetParentTransformNode()
        if not output:
            raise SystemExit(panel.ui.detailsLabel.text)
        error = pair.error_mm(slicer.util.arrayFromTransformMatrix(output))
        host.click(panel.ui.undoButton)
        time.sleep(0.3)
    host.unloadModule()

    engine, click = statistics.median(direct[1:]), statistics.median(clicked[1:])
    print(f"{args.size}-voxel pair, error {error:.2f} mm, medians of {args.repeats} runs after one to warm up")
    print(f"usreg.register      {engine:6.0f} ms")
    print(f"click to transform  {click:6.0f} ms")
    print(f"added by the panel  {click - engine:6.0f} ms")


if __name__ == "__main__":
    main()
