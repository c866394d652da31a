"""Gauss-Newton steps that improve a pose."""

from torch import Tensor

from usreg.compute import rigid
from usreg.ct.fit import Fit, Level, plane_parts

STRIDE, STRIDE_IN_SLICE = 1.3, 2.6
"""The normal equations take a pose to be held more stiffly than it is, so each step is lengthened."""
STRIDE_OUT_OF_PLANE, MOMENTUM = 2.5, 0.5
LONGEST_GLIDE = 1.4
"""In multiples of the blur."""


def refine(level: Level, typical: Tensor, poses: Tensor, steps: int) -> tuple[Tensor, list[Fit]]:
    """Improve (B, 4, 4) poses. Also returns the fit before each step. A step that cannot be solved is not taken.

    Fitting the echo model's weights is a third of a step. Only a 2D image that can leave its plane changes them much,
    so for all else just the first and the last step do it.
    """
    fits: list[Fit] = []
    glide, stride = poses.new_zeros(()), STRIDE_IN_SLICE if level.one_slice else STRIDE
    for step in range(steps):
        held = 0 < step < steps - 1 and not level.two_sheets
        fits.append(level.fit(typical, poses, fits[0].weights if held else None))
        hessian, pull = fits[-1].hessian, fits[-1].pulls.sum(-1, keepdim=True)
        twist = rigid.solve(hessian, pull)
        if level.two_sheets:
            within = solve_in_plane(hessian, pull)
            twist, glide = within, _next_glide(level, glide, twist - within)
        poses = poses @ rigid.from_twist((stride * twist + glide)[..., 0].nan_to_num_(0, 0, 0))
    return poses, fits


def solve_in_plane(hessian: Tensor, pull: Tensor) -> Tensor:
    """The best twist that keeps a 2D image in its plane. The other equations become x = 0, so no rows are copied."""
    kept = plane_parts(pull.device)
    return rigid.solve(hessian * kept * kept.T + rigid.identity(6, kept.device) * (1 - kept), kept * pull)


def _next_glide(level: Level, glide: Tensor, out_of_plane: Tensor) -> Tensor:
    """A 2D image seems to be held in its plane far more stiffly than it is, so that part of a step gathers speed."""
    glide = MOMENTUM * glide + STRIDE_OUT_OF_PLANE * out_of_plane
    length_mm = (glide.mT @ level.metric @ glide + 1e-9).sqrt()
    return glide * (LONGEST_GLIDE * level.sigma_mm / length_mm).clamp(max=1)
