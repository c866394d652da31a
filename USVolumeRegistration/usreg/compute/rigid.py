"""Batched rigid motions as (..., 4, 4) tensors that act on column vectors (x, y, z, 1)."""

import torch
from torch import Tensor

from usreg.compute.backend import constant


@constant
def identity(size: int, device: torch.device) -> Tensor:
    return torch.eye(size, device=device)


@constant
def _cross_basis(device: torch.device) -> Tensor:
    axes = torch.eye(3)
    return torch.linalg.cross(axes[:, None], axes[None]).mT.reshape(3, 9).to(device)


def cross_matrix(vector: Tensor) -> Tensor:
    """(..., 3) -> (..., 3, 3), so that `cross_matrix(a) @ b` is a × b."""
    return (vector @ _cross_basis(vector.device)).unflatten(-1, (3, 3))


def from_quaternion(quaternion: Tensor) -> Tensor:
    """(..., 4) as (w, x, y, z), of any length -> the (..., 4, 4) rotation."""
    products = (quaternion[..., None] * quaternion[..., None, :]).flatten(-2)
    scaled = products @ _quaternion_basis(quaternion.device)
    return (scaled / scaled[..., 15:]).unflatten(-1, (4, 4))


@constant
def _quaternion_basis(device: torch.device) -> Tensor:
    """(16, 16): the products of a quaternion's parts to its 4x4 matrix, times its squared length."""
    eye, basis = torch.eye(3), torch.zeros(4, 4, 4, 4)
    basis[0, 0, :3, :3], basis[0, 1:, :3, :3], basis[:, :, 3, 3] = eye, 2 * cross_matrix(eye), torch.eye(4)
    basis[1:, 1:, :3, :3] = 2 * eye[:, None, :, None] * eye[:, None] - eye[..., None, None] * eye
    return basis.view(16, 16).to(device)


def compose(rotation: Tensor, shift: Tensor) -> Tensor:
    """(..., 3, 3) and (..., 3) -> the motion that rotates, then shifts."""
    last_row = identity(4, shift.device)[3:].expand(*shift.shape[:-1], 1, 4)
    return torch.cat([torch.cat([rotation, shift[..., None]], -1), last_row], -2)


def from_twist(twist: Tensor) -> Tensor:
    """(..., 6), a small rotation vector in radians and a shift -> an exactly rigid motion."""
    motion = from_quaternion(torch.nn.functional.pad(twist[..., :3], (1, 0), value=2.0))
    motion[..., :3, 3] = twist[..., 3:]
    return motion


def invert(motion: Tensor) -> Tensor:
    back = motion[..., :3, :3].mT
    return compose(back, -(back @ motion[..., :3, 3:])[..., 0])


def apply(motion: Tensor, points: Tensor) -> Tensor:
    """(..., 4, 4) applied to (..., n, 3)."""
    return points @ motion[..., :3, :3].mT + motion[..., None, :3, 3]


def solve(matrices: Tensor, columns: Tensor) -> Tensor:
    """(B, 6, 6) and (B, 6, n). Unlike `torch.linalg.solve`, it does not wait for the GPU to say that it worked.

    A singular matrix gives NaN or infinity.
    """
    return torch.linalg.solve_ex(matrices, columns).result


def embed(motion: Tensor, radius: float) -> Tensor:
    """(..., 4, 4) -> (..., 12), where distance is the RMS gap between two motions over a ball of `radius`."""
    return torch.cat([motion[..., :3, :3].flatten(-2) * (radius / 5**0.5), motion[..., :3, 3]], -1)


def twist_metric(points: Tensor, weight: Tensor) -> Tensor:
    """(B, 6, 6): the mean squared distance by which a twist moves the weighted (B, n, 3) points."""
    places = torch.nn.functional.pad(points.mT, (0, 0, 0, 1), value=1.0)
    moments = ((places * weight[:, None]) @ places.mT).flatten(1)
    mean = moments[:, :15] / moments[:, 15:].clamp(min=1e-6)
    basis = _metric_basis(points.device)
    return torch.addmm(basis[15], mean, basis[:15]).view(-1, 6, 6)


@constant
def _metric_basis(device: torch.device) -> Tensor:
    """(16, 36): the products of (x, y, z, 1) to JᵀJ, where J is the (3, 6) derivative of that point by a twist."""
    slopes = torch.zeros(4, 3, 6)
    slopes[:3, :, :3], slopes[3, :, 3:] = -cross_matrix(torch.eye(3)), torch.eye(3)
    return torch.einsum("aki,bkj->abij", slopes, slopes).reshape(16, 36).to(device)


def twist_rows(points: Tensor, slopes: Tensor, dim: int) -> list[Tensor]:
    """The derivatives of a field by the six parts of a twist, from its slopes at points. `dim` is that of (x, y, z).

    The first three are points × slopes, written out since `torch.linalg.cross` is slow on a CPU.
    """
    (x, y, z), (u, v, w) = points.unbind(dim), slopes.unbind(dim)
    return [y * w - z * v, z * u - x * w, x * v - y * u, u, v, w]
