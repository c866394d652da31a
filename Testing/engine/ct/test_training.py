import numpy as np
import pytest
import torch

pytest.importorskip("accelerate")

from safetensors.torch import save_file

from training.presets import PRESETS
from training.slices import planes, recipe
from training.slices.fresh_task import FreshSliceTask
from training.slices.task import LANDMARKS, figures, landmarks
from training.trainer import Settings
from usreg import InputError, weights
from usreg.compute.backend import CPU
from usreg.papers import dahman

OPTIONS = PRESETS["slices"].settings.options | {"side": 32, "patients": 2, "pairs_a_patient": 4}


def test_a_few_steps_from_a_named_imagenet_file_lower_the_loss(tmp_path, chest):
    published = dahman.resnet18().state_dict()
    save_file(published | {"fc.bias": torch.zeros(1000)}, tmp_path / "resnet.safetensors")
    settings = Settings("slices", 8, 4, 1e-3, options=OPTIONS | {"imagenet": str(tmp_path / "resnet.safetensors")})
    scans = [recipe._views(chest, name, 4, settings) for name in "ab"]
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
    np.testing.assert_allclose(landmarks(torch.tensor([[3.0, -7, 12]]))[0].tolist(), x + 1j * z, atol=1e-3)


@pytest.fixture(scope="module")
def scanned(chest):
    return planes.scan_planes(chest, np.random.default_rng(0), 6, 32)


def test_a_fresh_pair_holds_the_motion_that_it_is_labelled_with(scanned):
    """With the CT on both sides, the motion must lay one image over the other, however the body is deformed."""
    torch.manual_seed(0)
    motions, points = torch.tensor([[8.0, -6, 12]]).expand(6, 3), planes.pixels(32, CPU)
    first, second = planes.cut_pairs(scanned[:, [1, 1]].clamp(-300, 500), motions, 32)
    where = torch.view_as_real((planes.moved(points, motions) - 1j * planes.MIDDLE_MM) / (dahman.FIELD_MM / 2))
    back = torch.nn.functional.grid_sample(second[:, None], where, align_corners=False)[:, 0]
    assert (back - first)[:, 6:-8, 8:-8].abs().mean() < 0.3 * (second - first)[:, 6:-8, 8:-8].abs().mean()


def test_training_cuts_the_ct_as_the_engine_does(scanned, monkeypatch):
    monkeypatch.setattr(planes, "_deformed", lambda points: points)
    motion = np.array([8.0, -6, 12])
    trained_on = planes.cut_pairs(scanned[:1], torch.tensor(motion[None]).float(), 32)
    for image, plane in zip(trained_on, planes.as_planes(scanned[0], motion), strict=True):
        torch.testing.assert_close(image[0], plane.at(dahman.field(32)), atol=0.1, rtol=0)


def test_passes_add_up_and_are_stored_with_the_weights(scanned, tmp_path):
    network = dahman.SliceNetwork(32, stages=1, passes=3)
    with torch.no_grad():
        network.head[-1].weight.zero_()
        network.head[-1].bias.copy_(torch.tensor([1.0, 2, 5]))
    (tmp_path / "weights").write_bytes(dahman.serialise(network))
    pose = dahman.find_pose(dahman.load(tmp_path / "weights", CPU), *planes.as_planes(scanned[0], np.zeros(3)))
    np.testing.assert_allclose(pose, np.linalg.matrix_power(dahman.to_motion(np.array([1, 2, 5])), 3), atol=1e-6)


def test_weights_of_the_first_release_have_every_stage_and_one_pass(tmp_path):
    tensors = dahman.SliceNetwork(32).state_dict()
    (tmp_path / "old").write_bytes(weights.serialise(tensors, dahman.NAME, {"side": 32}, dahman.PREPROCESSING))
    network = dahman.read(tmp_path / "old")
    assert (network.stages, network.passes) == (4, 1)


def test_the_grey_stem_is_the_convolution_of_three_equal_colours():
    stem, grey = dahman.resnet18(1).conv1, torch.rand(2, 1, 16, 16)
    torch.testing.assert_close(stem(grey), torch.nn.Conv2d.forward(stem, grey.expand(-1, 3, -1, -1)))


def test_fresh_pairs_lower_the_error_on_their_planes(scanned):
    torch.manual_seed(0)
    settings = Settings("slices", 80, 12, 4e-3)
    task = FreshSliceTask(dahman.SliceNetwork(32, 1, 2), scanned, scanned.repeat(4, 1, 1, 1), settings)
    optimiser, schedule = task.optimiser()
    for step in range(settings.steps):
        task.loss(task.network, step).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    task.network.eval()
    unmoved = figures(torch.zeros(24, 3), torch.tensor(task.truth).float())
    assert task.validate()["error_mm"] < 0.75 * unmoved["error_mm"]
