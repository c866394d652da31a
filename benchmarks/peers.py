"""Other registration tools, tuned for speed. Each gets its sector masks free of charge, and its own shrinking is timed.

Install them with the `benchmark` extra.
"""

import io
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import binary_erosion

from benchmarks import itk_peer
from benchmarks.itk_peer import Images
from usreg import Volume
from usreg.compute.backend import to_array, to_tensor
from usreg.files.itk_bridge import matrix_from_transform
from usreg.scan.sector import fill_sector


def run_peer(name: str, fixed: Volume, moving: Volume) -> tuple[np.ndarray, float]:
    """moving_to_fixed and the seconds taken. A peer that gives up answers "no motion"."""
    images = [volume.to_sitk() for volume in (fixed, moving)]
    masks = [_mask(volume).to_sitk() for volume in (fixed, moving)]
    started = time.perf_counter()
    images = itk_peer.shrunk(images, masks)
    try:
        matrix = PEERS[name](images)
    except RuntimeError:
        matrix = np.eye(4)
    return matrix, time.perf_counter() - started


def _mask(volume: Volume) -> Volume:
    sector = to_array(fill_sector(to_tensor(volume.voxels > 0)))
    return Volume(binary_erosion(sector, iterations=max(sector.shape) // 32).astype(np.uint8), volume.voxel_to_world)


def _side_mm(image: sitk.Image) -> float:
    return float(max(np.multiply(image.GetSize(), image.GetSpacing())))


def _simpleitk(images: Images) -> np.ndarray:
    return matrix_from_transform(itk_peer.register(images), "simpleitk")


def _elastix(images: Images) -> np.ndarray:
    """The rigid preset on three levels, with masked correlation and 200 iterations."""
    import itk

    def convert(image: sitk.Image) -> Any:
        copy = itk.image_from_array(sitk.GetArrayFromImage(image))
        copy.SetOrigin(image.GetOrigin())
        copy.SetSpacing(image.GetSpacing())
        copy.SetDirection(np.reshape(image.GetDirection(), (3, 3)))
        return copy

    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("rigid", 3))
    for key, value in {
        "Metric": "AdvancedNormalizedCorrelation",
        "MaximumNumberOfIterations": 200,
        "MaximumStepLength": _side_mm(images[0]) / 100,
        "ImageSampler": "RandomSparseMask",
        "RequiredRatioOfValidSamples": 0.05,
        "ErodeMask": "false",
        "WriteResultImage": "false",
    }.items():
        settings.SetParameter(key, str(value))
    fixed, moving, fixed_mask, moving_mask = map(convert, images)
    found = itk.elastix_registration_method(
        fixed, moving, fixed_mask=fixed_mask, moving_mask=moving_mask, parameter_object=settings
    )[1].GetParameterMap(0)
    centre, numbers = (list(map(float, found[key])) for key in ("CenterOfRotationPoint", "TransformParameters"))
    return matrix_from_transform(sitk.Euler3DTransform(centre, *numbers[:3], numbers[3:]), "elastix")


def _greedy(images: Images) -> np.ndarray:
    """Weighted local correlation, after 500 random starts within about 30°."""
    from picsl_greedy import Greedy3D

    named = dict(zip(("one", "two", "in_one", "in_two"), (sitk.Cast(i, sitk.sitkFloat32) for i in images), strict=True))
    options = f"-V 0 -a -dof 6 -ia-identity -m WNCC 2x2x2 -n 100x50x20 -search 500 30 {0.08 * _side_mm(images[0])}"
    tool = Greedy3D()
    tool.execute(
        f"{options} -i one two -gm in_one -mm in_two -o pose", **named, pose=None, out=io.StringIO(), err=io.StringIO()
    )
    return np.linalg.inv(tool["pose"])  # greedy answers in RAS, fixed to moving


PEERS: dict[str, Callable[[Images], np.ndarray]] = {"simpleitk": _simpleitk, "elastix": _elastix, "greedy": _greedy}
