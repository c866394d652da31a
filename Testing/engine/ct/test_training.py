import numpy as np
import pytest
import torch

pytest.importorskip("accelerate")

from safetensors.torch import save_file

from training.slices import recipe
from training.slices.task import LANDMARKS, _landmarks
from training.trainer import Settings
from usreg import InputError
from usreg.papers import dahman

OPTIONS = {"side": 32, "patients": 2, "pairs_a_patient": 4}


def test_a_few_steps_from_a_named_imagenet_file_lower_the_loss(tmp_path, chest):
    published = dahman.resnet18().state_dict()
    save_file(published | {"fc.bias": torch.zeros(1000)}, tmp_path / "resnet.safetensors")
    settings = Settings("slices", 8, 4, 1e-3, options=OPTIONS | {"imagenet": str(tmp_path / "resnet.safetensors")})
    scans = [recipe._pairs(chest, name, settings)._asdict() for name in "ab"]
    task = recipe.make_task(settings, *([recipe.Patient("", [scan], "")] for scan in scans), torch.device("cpu"))
    assert torch.equal(task.network.ct.layer4[1].conv2.weight, published["layer4.1.conv2.weight"])
    assert 3 < task.training.targets.abs().max() < 16

    optimiser, losses = task.optimiser()[0], []
    for step in range(settings.steps):
        torch.manual_seed(0)
        optimiser.zero_grad()
        loss = task.loss(task.network, step)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0]


def test_a_missing_imagenet_file_is_refused():
    with pytest.raises(InputError, match="cannot load ResNet18"):
        recipe._first_network(Settings("slices", 1, 2, 1e-3, options=OPTIONS | {"imagenet": "none.safetensors"}))


def test_validation_moves_the_landmarks_as_the_engine_does():
    x, _, z, _ = dahman.to_motion(np.array([3.0, -7, 12])) @ np.array([(a, 0, d, 1) for a, d in LANDMARKS]).T
    np.testing.assert_allclose(_landmarks(torch.tensor([[3.0, -7, 12]]))[0].tolist(), x + 1j * z, atol=1e-3)
