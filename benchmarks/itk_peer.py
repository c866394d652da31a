"""SimpleITK's registration, tuned for speed. It imports nothing else, so that a whole process of it can be timed."""

import SimpleITK as sitk

Images = list[sitk.Image]
"""Fixed, moving, and their masks."""


def shrunk(images: list[sitk.Image], masks: list[sitk.Image]) -> Images:
    """At about 64 voxels a side."""
    shrink = [max(1, round(max(images[0].GetSize()) / 64))] * 3
    images = [sitk.Cast(sitk.BinShrink(image, shrink), sitk.sitkFloat32) for image in images]
    nearest = sitk.sitkNearestNeighbor
    return images + [sitk.Resample(m, i, interpolator=nearest) for m, i in zip(masks, images, strict=True)]


def register(images: Images) -> sitk.Transform:
    """Masked correlation on three levels, sampled at random, by gradient descent."""
    fixed, moving, fixed_mask, moving_mask = images
    pose = sitk.Euler3DTransform(fixed.TransformContinuousIndexToPhysicalPoint([n / 2 for n in fixed.GetSize()]))
    solver = sitk.ImageRegistrationMethod()
    solver.SetInitialTransform(pose)
    solver.SetShrinkFactorsPerLevel([4, 2, 1])
    solver.SetSmoothingSigmasPerLevel([2, 1, 0.5])
    solver.SetSmoothingSigmasAreSpecifiedInPhysicalUnits(False)
    solver.SetMetricAsCorrelation()
    solver.SetMetricSamplingStrategy(solver.RANDOM)
    solver.SetMetricSamplingPercentagePerLevel([1, 0.5, 0.1], seed=1)
    solver.SetMetricFixedMask(fixed_mask)
    solver.SetMetricMovingMask(moving_mask)
    solver.SetOptimizerAsRegularStepGradientDescent(
        learningRate=fixed.GetSpacing()[0], minStep=1e-3, numberOfIterations=200, gradientMagnitudeTolerance=1e-8
    )
    solver.SetOptimizerScalesFromPhysicalShift()
    solver.Execute(fixed, moving)
    return pose
