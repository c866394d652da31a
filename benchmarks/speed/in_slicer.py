"""A feature through the panel, on the test host. The views are not drawn."""

import time
from pathlib import Path
from typing import Any

import slicer

from benchmarks.speed.clock import SETTLE_S, megabytes, seconds, typical
from benchmarks.speed.features import Click
from Testing.slicer_host import boot


def measure(click: Click, device: str) -> dict[str, Any]:
    """Cold is from opening the module, with the volumes in the scene. Memory is Slicer's peak plus its child's."""
    host = boot()
    nodes = {role: _load(file) for role, file in click.files.items()}
    started = time.perf_counter()
    panel = host.openModule()
    parameters, controller = panel.controller.parameters(), panel.controller
    parameters.choose(**nodes)
    for name, value in (click.choices | {"device": device}).items():
        parameters.node.SetParameter(name, value)
    button = getattr(panel.ui, f"{click.button}Button")
    host.click(button)
    cold = time.perf_counter() - started
    trusted = controller.preview is not None or controller.logic.lastChange is not None

    def again() -> float:
        controller.undo()
        time.sleep(SETTLE_S)
        return seconds(lambda: host.click(button))

    warm = typical(again, most=5)
    launcher = controller.worker.process.processId()
    peak = megabytes() + megabytes(process=int(Path(f"/proc/{launcher}/task/{launcher}/children").read_text()))
    host.unloadModule()
    return {"cold": cold, "warm": warm, "megabytes": peak, "trusted": trusted}


def _load(file: str) -> slicer.vtkMRMLNode:
    import usreg
    from Testing.slicer_module.scenes import add_markups, add_sequence, add_volume
    from usreg.ct.points import read_points

    if file.endswith(".json"):
        return add_markups("vtkMRMLMarkupsCurveNode", read_points(Path(file)), "esophagus")
    frames = usreg.read_sequence(file).frames
    return add_sequence(frames, file)[0] if len(frames) > 1 else add_volume(frames[0], file)
