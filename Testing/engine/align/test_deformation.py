import torch

from usreg.align import deformation


def test_the_sum_of_kronecker_products_is_the_plain_one():
    generator = torch.Generator().manual_seed(0)
    terms, blocks = torch.randn(1, 7, 4, generator=generator), torch.randn(1, 7, 3, 3, generator=generator)
    plain = sum(torch.kron(torch.outer(row, row), block) for row, block in zip(terms[0], blocks[0], strict=True))
    torch.testing.assert_close(deformation._sum_of_kronecker_products(terms, blocks)[0], plain)


def test_the_metric_measures_what_the_best_twist_leaves():
    generator = torch.Generator().manual_seed(0)
    centres, weight = 20 * torch.randn(1, 40, 3, generator=generator), torch.rand(1, 40, generator=generator)
    terms, coefficients = deformation._quadratic_terms(centres), torch.randn(30, generator=generator)
    root = (weight[0] / weight.sum()).sqrt()[:, None]
    shifts = (terms[0] @ coefficients.view(10, 3) * root).flatten()
    axes = torch.eye(3)[:, None].expand(3, 40, 3)
    twists = (torch.cat([torch.linalg.cross(axes, centres), axes]) * root).flatten(1).T
    left = shifts - twists @ torch.linalg.pinv(twists) @ shifts
    measured = coefficients @ deformation._non_rigid_metric(centres, terms, weight)[0] @ coefficients
    torch.testing.assert_close(measured, left @ left, rtol=1e-3, atol=0)
