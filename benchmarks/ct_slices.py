"""The evaluation of Dahman et al. (2022): `usreg.register_slice`, their network and SimpleITK's mutual information."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import usreg
from benchmarks import ct_locate
from benchmarks.ct_chests import OtherScanner
from training.slices.task import LANDMARKS
from usreg.compute.backend import CPU, to_array, to_tensor
from usreg.ct.slices import on_slice
from usreg.papers import dahman
from usreg.scan.probe import find_probe
from usreg.scan.resample import resample
from usreg.scan.sector import fill_sector
from usreg.simulation import Pair
from usreg.simulation.chest import Chest
from usreg.simulation.ct_anatomy import Look

Method = Callable[[Pair], np.ndarray]
MEASURES = ("Translation, mm", "Rotation, degrees", "Landmarks, mm")


def draw_pair(chest: Chest, rng: np.random.Generator) -> Pair:
    chest.scanned.look = Look.random(rng)
    return chest.slice_pair(rng, OtherScanner.random(rng))


def mutual_information(pair: Pair, quick: bool = False) -> np.ndarray:
    """Mattes mutual information, 32 bins, on every pixel of the sector, at three scales until a step is 1 µm.

    `quick` is tuned for speed: it leaves out the finest scale, and stops at 0.05 mm.
    """

    def image(volume: usreg.Volume, pixels: np.ndarray) -> sitk.Image:
        plane = sitk.GetImageFromArray(pixels[0])
        plane.SetSpacing(volume.spacing[:2].tolist())
        plane.SetOrigin(volume.voxel_to_world[[0, 2], 3].tolist())
        return plane

    us, ct, euler = pair.fixed, pair.moving, sitk.Euler2DTransform()
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(image(us, to_array(fill_sector(to_tensor(us.voxels > 0)).byte())))
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.05 if quick else 1e-3, 200, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2] if quick else [4, 2, 1])
    method.SetSmoothingSigmasPerLevel([3, 1] if quick else [3, 1.5, 0.75])
    method.SetInitialTransform(euler)
    method.Execute(image(us, us.voxels.astype(np.float32)), image(ct, ct.voxels.clip(-300, 500).astype(np.float32)))
    return np.linalg.inv(dahman.to_motion(np.array([*euler.GetTranslation(), -np.degrees(euler.GetAngle())])))


SIMPLEITK: dict[str, Method] = {
    "SimpleITK": mutual_information,
    "SimpleITK, quick": partial(mutual_information, quick=True),
}


def peers(weights: Path | None) -> dict[str, Method]:
    def network(pair: Pair, passes: int | None = None) -> np.ndarray:
        assert weights is not None
        model, probe = dahman.load(weights, CPU), find_probe(pair.fixed)
        placed = on_slice(probe, pair.moving)
        pose = dahman.register(model, pair.fixed, probe.to_world, pair.moving, placed, passes)
        return probe.to_world @ np.linalg.inv(pose)

    return SIMPLEITK | ({"network": network, "network, once": partial(network, passes=1)} if weights else {})


def errors(pair: Pair, found: np.ndarray) -> tuple[float, float, float]:
    """At the apex, in angle, and the mean at the eight landmarks."""
    x, z, angle = dahman.to_parameters(pair.moving_to_fixed @ np.linalg.inv(found))
    points = np.array([(across, 0, deep, 1) for across, deep in LANDMARKS]).T
    gaps = (np.linalg.inv(found) - np.linalg.inv(pair.moving_to_fixed)) @ points
    return float(np.hypot(x, z)), abs(angle), float(np.linalg.norm(gaps, axis=0).mean())


def measure(chests: dict[str, Chest], count: int, seed: int, weights: Path | None, pictures: Path | None) -> None:
    print(f"\nregister_slice\n\n{ct_locate.HEADER}")
    others, listed = peers(weights), list(chests.values())
    found: dict[str, dict[str, list]] = {name: {method: [] for method in ("usreg", *others)} for name in chests}
    for number, (name, chest) in enumerate(chests.items()):
        rng, outcomes, strangers = np.random.default_rng([seed, number, 2]), [], []
        for case in range(count):
            pair = draw_pair(chest, rng)
            result = usreg.register_slice(pair.fixed, pair.moving, same_phase=True)
            outcomes.append(ct_locate.outcome(pair, result))
            matrices = {"usreg": result.moving_to_fixed} | {method: run(pair) for method, run in others.items()}
            for method, matrix in matrices.items():
                found[name][method].append(errors(pair, matrix))
            if case % 2 == 0:
                other = draw_pair(listed[number ^ 1], rng).moving
                strangers.append(usreg.register_slice(pair.fixed, other, same_phase=True).trusted)
            if pictures and number == case == 0:
                _overlays(pair, {"before": np.eye(4)} | matrices, pictures / "ct-overlay.png")
        print(ct_locate.row(name, outcomes, strangers), flush=True)

    pooled = {method: [row for name in chests for row in found[name][method]] for method in ("usreg", *others)}
    print(f"\nMedians\n\n| CT | Method | {' | '.join(MEASURES)} |\n{'|---' * 5}|")
    for name, methods in (found | {"all": pooled}).items():
        for method, values in methods.items():
            print(f"| {name} | {method} | " + " | ".join(f"{value:.2f}" for value in np.median(values, 0)) + " |")
    if pictures:
        _box_plots(pooled, pictures / "ct-errors.png")


def _box_plots(found: dict[str, list], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((12, 3.2), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 3)):
        axes.boxplot([np.array(values)[:, column] for values in found.values()], tick_labels=list(found))
        axes.tick_params(labelsize=7)
        axes.set(title=MEASURES[column], yscale="log", ylim=(0.02, 100))
    figure.savefig(path, dpi=80)


def _overlays(pair: Pair, matrices: dict[str, np.ndarray], path: Path) -> None:
    """The ultrasound in green, over the CT in magenta."""
    from matplotlib.figure import Figure

    figure = Figure((2.5 * len(matrices), 2.4), layout="constrained")
    for axes, (title, matrix) in zip(figure.subplots(1, len(matrices)), matrices.items(), strict=True):
        ct = ((resample(pair.moving.moved(matrix), pair.fixed).voxels[0] + 200) / 600).clip(0, 1)
        axes.imshow(np.dstack([ct, pair.fixed.voxels[0] / 255, ct]))
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=80)
