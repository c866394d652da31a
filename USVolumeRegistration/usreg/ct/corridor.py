"""Where a probe can be, when nobody says: in the tissue around the heart, facing it.

That is a hundred times the room of an esophagus. So a coarse search first picks the places worth a fine one.
"""

import numpy as np
import torch
from torch import Tensor

from usreg.compute.backend import to_floats
from usreg.compute.threads import shared_out
from usreg.ct import reach, search
from usreg.ct.cascade import Scene
from usreg.ct.reach import Reach
from usreg.scan.regrid import Grid

AROUND_MM = (25.0, 110.0)
"""The least and the most distance of the probe from the middle of the heart."""
BEHIND_MM = ((-25.0, -100.0, -60.0), (50.0, -20.0, 65.0))
"""Two corners of the box that holds the esophagus, in RAS from the middle of the heart."""
SEEN_MM = 145.0
"""How far from the middle of the heart the CT is read."""
MOST_AIR, MOST_CONTRAST = 0.6, 0.95
"""Shares of a place's surroundings. With more it is inside a lung, or inside a chamber or a bone."""


def promising(scenes: list[Scene], hearts: np.ndarray, typical: Tensor) -> list[Reach]:
    """The neighbourhoods of the places that fit best. Half are from behind the heart, and half from anywhere.

    So a probe in the esophagus has few rivals for its place, and one elsewhere, or in a turned CT, is still found.
    """
    scene = scenes[0]
    plan, fine = scene.plan.scouting, scene.materials.coarse
    assert plan is not None
    coarse = fine.smoothed(1.2, plan.spacing_mm / scene.plan.search_mm)
    images, reaches = [one.rays(plan.rays, search.SIGMA_MM) for one in scenes], []

    def best_at_each_apex(part: Reach) -> Tensor:
        return torch.stack([scores.amax(0) for scores in search.pose_scores(images, coarse, typical, part)]).amax(0)

    for number, heart in enumerate(to_floats(hearts, typical.device)):
        rough = reach.facing(heart, places_around(heart, coarse), plan.cone_deg, np.radians(plan.step_deg))
        if not rough:
            continue
        places = torch.cat([part.apexes for part in rough])
        scores = search.nan_last(torch.cat(shared_out(best_at_each_apex, rough, heart.device)))
        low, high = heart + to_floats(np.array(BEHIND_MM), heart.device)
        behind = ((places >= low) & (places <= high)).all(1)
        count = plan.places // (2 if number == 0 else 4)
        ranked = scores.argsort(descending=True)
        kept = places[torch.cat([ranked[:count], ranked[behind[ranked]][:count]])]
        apexes = reach.voxels_near(kept, 1.1 * plan.spacing_mm, fine)
        reaches += reach.facing(heart, apexes, plan.cone_deg, np.radians(scene.plan.search_deg))
    return reaches


def places_around(heart: Tensor, materials: Grid) -> Tensor:
    """(n, 3) centres of voxels. The esophagus may lie just beyond a tightly cut CT, so its border extends."""
    places = reach.voxels_near(heart[None], AROUND_MM[1], materials)
    points = torch.nn.functional.pad(places, (0, 1), value=1.0).T
    air, _, contrast, *_ = materials.under(torch.eye(4, device=heart.device)[None], points)[0]
    scanned = materials.holds(points, margin=3)
    return places[
        scanned & (air < MOST_AIR) & (contrast < MOST_CONTRAST) & ((places - heart).norm(dim=1) > AROUND_MM[0])
    ]
