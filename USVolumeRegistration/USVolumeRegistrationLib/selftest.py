"""The module's self-test: the clinical story on the simulated example, measured against the known answer."""

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from USVolumeRegistrationLib import install
from USVolumeRegistrationLib.example import addExample
from USVolumeRegistrationLib.logic import USVolumeRegistrationLogic
from USVolumeRegistrationLib.scene.volumes import voxelToWorld

TOLERANCE_MM = 1.0


class USVolumeRegistrationTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def runTest(self) -> None:
        self.setUp()
        self.test_fusionSurvivesProbeMovement()

    def test_fusionSurvivesProbeMovement(self) -> None:
        install.ensure()
        from USVolumeRegistrationLib.process import jobs

        self.delayDisplay("Simulating a fused CT and a probe movement")
        example = jobs.example()
        nodes, logic = addExample(example), USVolumeRegistrationLogic()
        k, j, i = np.nonzero(example["moving"].voxels[::4, ::4, ::4])
        sector = np.stack([4 * i, 4 * j, 4 * k, np.ones_like(i)])
        ctToFixed = example["fusion"] @ example["ct"].voxel_to_world
        truth = np.linalg.solve(ctToFixed, example["movingToFixed"] @ example["moving"].voxel_to_world)

        def errorMm() -> float:
            """How far, on average, the new ultrasound lies from its true place in the CT."""
            offsets = (voxelToWorld(nodes.moving) - voxelToWorld(nodes.ct) @ truth) @ sector
            return float(np.linalg.norm(offsets, axis=0).mean())

        errorBefore = errorMm()
        self.assertGreater(errorBefore, 10 * TOLERANCE_MM)
        for ctFollows in (False, True):
            result = logic.register(nodes.fixed, nodes.moving, ct=nodes.ct, ctFollows=ctFollows)
            self.assertTrue(result.trusted, result.reason)
            self.assertLess(errorMm(), TOLERANCE_MM)
            self.delayDisplay(f"The fusion was {errorBefore:.1f} mm off, and is now {errorMm():.2f} mm off")
            logic.undo()
            self.assertAlmostEqual(errorMm(), errorBefore)
        self.delayDisplay("Test passed")
