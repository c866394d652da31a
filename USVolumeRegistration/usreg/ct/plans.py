"""How finely, and for how many poses, each kind of image is compared with a CT."""

from typing import NamedTuple


class RayCounts(NamedTuple):
    thickness: int
    width: int
    depth: int
    """Rays across the sector's thickness and width, and samples along each ray."""


class Detail(NamedTuple):
    """What is compared of two images."""

    mean_reach: float = 2.0
    gain_reach: float = 3.0
    """In multiples of the blur: the reach of the local mean, which is left out, and of the local gain."""
    flat_us: float = 0.07
    flat_ct: float = 0.016
    """Local contrast below which a region has little say."""


EDGES = Detail(mean_reach=1.5, gain_reach=5.0, flat_us=0.05, flat_ct=0.01)
"""Neighbouring planes share their broad shapes. They differ in their edges, and in which of those are strong."""


class Stage(NamedTuple):
    rays: RayCounts
    sigma_mm: float
    """The blur of both images."""
    poses: int
    steps: int
    """So many poses enter the stage, and each takes so many Gauss-Newton steps."""
    apart_mm: float
    """Of poses closer together than this, only the best enters."""
    detail: Detail = Detail()


class Scouting(NamedTuple):
    """The coarse search around the heart."""

    spacing_mm: float
    step_deg: float
    rays: RayCounts
    cone_deg: float
    """How far the beam may point from the middle of the heart."""
    places: int
    """So many of its apexes go on to the fine search."""


class Plan(NamedTuple):
    ct_mm: float
    """The spacing of the CT for the finest stage."""
    search_mm: float
    search_rays: RayCounts
    search_deg: float
    """The search's spacing of the CT, its rays, and the angle between its rotations."""
    stages: tuple[Stage, ...]
    nudges: int
    nudge_steps: int
    """The best pose is nudged both ways in this many of its weakest directions, and refined again."""
    clear_lead: float
    """A pose with this lead over its rivals ends the search."""
    scouting: Scouting | None = None


VOLUME = Plan(
    ct_mm=2.0,
    search_mm=3.0,
    search_rays=RayCounts(thickness=7, width=7, depth=32),
    search_deg=7.0,
    stages=(
        Stage(RayCounts(thickness=9, width=9, depth=26), sigma_mm=3.0, poses=40, steps=2, apart_mm=7),
        Stage(RayCounts(thickness=12, width=12, depth=32), sigma_mm=3.0, poses=10, steps=3, apart_mm=4),
        Stage(RayCounts(thickness=20, width=20, depth=52), sigma_mm=1.6, poses=4, steps=5, apart_mm=5),
    ),
    nudges=2,
    nudge_steps=1,
    clear_lead=0.08,
    scouting=Scouting(spacing_mm=5.0, step_deg=10.0, rays=RayCounts(5, 5, 22), cone_deg=72.0, places=70),
)
IMAGE = Plan(
    ct_mm=1.6,
    search_mm=2.6,
    search_rays=RayCounts(thickness=1, width=20, depth=32),
    search_deg=4.5,
    stages=(
        Stage(RayCounts(thickness=1, width=18, depth=28), sigma_mm=3.0, poses=160, steps=2, apart_mm=4),
        Stage(RayCounts(thickness=1, width=28, depth=44), sigma_mm=1.9, poses=32, steps=3, apart_mm=2.5),
        Stage(RayCounts(thickness=1, width=44, depth=80), sigma_mm=1.1, poses=8, steps=4, apart_mm=2.5, detail=EDGES),
    ),
    nudges=2,
    nudge_steps=4,
    clear_lead=0.1,
    scouting=Scouting(spacing_mm=5.0, step_deg=9.0, rays=RayCounts(1, 12, 24), cone_deg=58.0, places=140),
)
SLICE = Plan(
    ct_mm=1.3,
    search_mm=3.0,
    search_rays=RayCounts(thickness=1, width=18, depth=28),
    search_deg=3.5,
    stages=(
        Stage(RayCounts(thickness=1, width=18, depth=28), sigma_mm=3.0, poses=6, steps=2, apart_mm=4),
        Stage(RayCounts(thickness=1, width=32, depth=60), sigma_mm=1.2, poses=2, steps=3, apart_mm=3, detail=EDGES),
    ),
    nudges=1,
    nudge_steps=1,
    clear_lead=0.06,
)
