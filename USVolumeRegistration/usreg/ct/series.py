"""The pairs of an ultrasound image and a CT among which the cardiac phase is sought."""

from functools import cached_property, lru_cache
from itertools import product

import numpy as np
import torch

from usreg.compute.backend import fast_dtype
from usreg.ct import loops
from usreg.ct.cascade import Scene
from usreg.ct.materials import Materials
from usreg.ct.plans import Plan
from usreg.ct.rays import DenseRays
from usreg.scan.probe import Probe
from usreg.scan.regrid import Grid, regrid
from usreg.trust.evidence import Frames
from usreg.volume import Volume

CTS_KEPT = 3
"""The frames of a gated CT are too large to keep them all."""


class Series:
    """A loop with one CT, one image with a gated CT, or one of each. `box` is points around all that can be seen."""

    def __init__(
        self,
        probe: Probe,
        echoes: dict[int, Volume],
        cts: list[Volume],
        plan: Plan,
        box: np.ndarray | None,
        device: torch.device,
    ) -> None:
        self.probe, self.plan, self.device, self.is_loop = probe, plan, device, len(echoes) > 1
        self._cts, self._pairs = cts, list(product(echoes, range(len(cts))))
        dtype = torch.float32 if box is None else fast_dtype(device)
        reader = DenseRays(probe, device)
        rays = [reader.of(echo) for echo in echoes.values()]
        self._rays, self._frames = rays[0], torch.stack([one.grey for one in rays])
        if probe.flat:  # a volume has samples enough to average its speckle away
            self._frames = loops.despeckled(self._frames, reader.gaps_mm)
        materials = lru_cache(1)(lambda number: Materials(regrid(cts[number], plan.ct_mm, device, box, dtype), plan))

        def scene(index: int) -> Scene:
            grey = self._frames[index // len(cts)]
            return Scene(probe, self._rays._replace(grey=grey), materials(index % len(cts)), plan)

        self.scene = lru_cache(None if self.is_loop else CTS_KEPT)(scene)

    def __len__(self) -> int:
        return len(self._pairs)

    @cached_property
    def overviews(self) -> list[Scene]:
        """What a search looks for in the first CT. A loop gives means of its frames, which have less speckle.

        The mean of them all is near to every phase of a volume. A plane changes too much for that, and gives two.
        """
        first = self.scene(0)
        if not self.is_loop:
            return [first]
        means = loops.two_halves(self._frames) if self.probe.flat else self._frames.mean(0, keepdim=True)
        return [Scene(self.probe, self._rays._replace(grey=grey), first.materials, self.plan) for grey in means]

    @property
    def search_grid(self) -> Grid:
        return self.scene(0).materials.coarse

    def ct(self, index: int) -> Volume:
        return self._cts[self._pairs[index][1]]

    def frames(self, index: int) -> Frames:
        us_frame, ct_frame = self._pairs[index]
        return Frames(us_frame=us_frame if self.is_loop else None, ct_frame=ct_frame if len(self._cts) > 1 else None)
