"""The architecture is the thesis's."""

import torch

from usreg.papers.thesis.network import AffineNetwork, ResidualDenseBlock


def count(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def gradients(checkpointing=False, mixed=False, dtype=torch.float32):
    """Also the number of values that were kept for the backward pass."""
    torch.manual_seed(0)
    network, kept = AffineNetwork(16, checkpointing).to(dtype), {}
    torch.nn.init.normal_(network.affine.weight, std=0.1)

    def keep(tensor):
        kept[tensor.data_ptr()] = tensor.numel()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x), torch.autocast("cpu", enabled=mixed):
        loss = network(*torch.rand(2, 8, 1, 16, 16, 16, dtype=dtype)).square().sum()
    loss.backward()
    return [parameter.grad for parameter in network.encoder.parameters()], sum(kept.values())


def test_the_full_size_has_the_published_parameter_count():
    with torch.device("meta"):
        network = AffineNetwork()
    assert count(network.encoder) == 602_125
    assert count(network.head, network.affine) == 35_022_028
    assert count(network) == 35_624_153


def test_an_untrained_network_answers_with_the_identity():
    affines = AffineNetwork(16)(*torch.rand(2, 3, 1, 16, 16, 16))
    assert torch.equal(affines, torch.eye(3, 4).expand(3, 3, 4))


def test_checkpointing_keeps_less_and_gives_the_same_gradients(monkeypatch):
    """In float64 throughout, since the two add in different orders."""
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    (plain, kept_plain), (checkpointed, kept) = (gradients(on, dtype=torch.float64) for on in (False, True))
    torch.testing.assert_close(checkpointed, plain)
    assert kept < 0.8 * kept_plain


def test_a_dense_block_grown_by_source_is_the_plain_one():
    torch.manual_seed(0)
    block, x = ResidualDenseBlock(9, checkpointing=True).double(), torch.randn(2, 9, 4, 4, 4).double().requires_grad_()
    plain = block(x)
    block.checkpointing = False
    quick = block(x)
    torch.testing.assert_close(quick, plain)
    inputs = [x, *block.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (quick, plain)))


def test_mixed_precision_gives_no_gradient_to_weights_that_only_meet_padding():
    unused = [(full == 0, mixed) for full, mixed in zip(gradients()[0], gradients(mixed=True)[0], strict=True)]
    assert sum(where.sum() for where, _ in unused) > 100_000
    assert not any(mixed[where].any() for where, mixed in unused if mixed.ndim == 5)
