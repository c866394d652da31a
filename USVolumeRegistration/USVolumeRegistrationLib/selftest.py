"""The module's self-test: the clinical story through the panel's buttons, measured against the known answer."""

import time
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from USVolumeRegistrationLib import install
from USVolumeRegistrationLib.scene.volumes import addVolume, voxelToWorld

TOLERANCE_MM = 1.5
PATIENCE_SECONDS = 300


class USVolumeRegistrationTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def runTest(self) -> None:
        self.setUp()
        self.test_oneClickFusesAndOneKeepsTheFusion()

    def test_oneClickFusesAndOneKeepsTheFusion(self) -> None:
        install.ensure()
        from USVolumeRegistrationLib.process import jobs

        self.delayDisplay("Simulating a CT, a TEE and a probe movement")
        example, self.panel = jobs.example(), slicer.util.getModuleWidget("USVolumeRegistration")
        self.ct = addVolume(example["ct"], "CT")
        fixedToCt = np.linalg.solve(example["ct"].voxel_to_world, np.linalg.inv(example["ctToFixed"]))
        movingToCt = fixedToCt @ example["movingToFixed"]

        fixed = addVolume(example["fixed"], "TEE")
        self._clickAndCheck(self.panel.ui.fuseButton, fixed, fixedToCt @ example["fixed"].voxel_to_world)
        moving, truth = addVolume(example["moving"], "New TEE"), movingToCt @ example["moving"].voxel_to_world
        for moves in ("ultrasound", "ct"):
            self.panel.controller.parameters().node.SetParameter("moves", moves)
            errorBefore = self._errorMm(moving, truth)
            self._clickAndCheck(self.panel.ui.registerButton, moving, truth)
            self.panel.ui.undoButton.click()
            self.assertAlmostEqual(self._errorMm(moving, truth), errorBefore)
        self.delayDisplay("Test passed")

    def _clickAndCheck(self, button: Any, ultrasound: slicer.vtkMRMLVolumeNode, voxelToCt: np.ndarray) -> None:
        """Nothing is chosen by hand: the panel takes up the volumes that are loaded."""
        errorBefore, deadline = self._errorMm(ultrasound, voxelToCt), time.monotonic() + PATIENCE_SECONDS
        self.assertGreater(errorBefore, 10 * TOLERANCE_MM)
        self.panel.refresh()
        button.click()
        while self.panel.controller.busy and time.monotonic() < deadline:
            time.sleep(0.01)
            slicer.app.processEvents()
        ui, error = self.panel.ui, self._errorMm(ultrasound, voxelToCt)
        self.assertLess(error, TOLERANCE_MM, f"{ui.verdictLabel.text} {ui.detailsLabel.text}")
        red = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceCompositeNodeRed")
        contours = self.panel.controller.views.overlay.contours.node
        self.assertEqual(red.GetBackgroundVolumeID(), ultrasound.GetID())
        self.assertTrue(contours.GetDisplayNode().GetVisibility2D() and contours.GetPolyData().GetNumberOfPoints())
        self.assertIs(contours.GetParentTransformNode(), self.ct.GetParentTransformNode())
        self.delayDisplay(f"{button.text}: the overlay was {errorBefore:.1f} mm off, and is now {error:.2f} mm off")

    def _errorMm(self, ultrasound: slicer.vtkMRMLVolumeNode, voxelToCt: np.ndarray) -> float:
        """How far, on average, the sector lies from its true place. `voxelToCt` ends in the CT's voxels."""
        k, j, i = np.nonzero(slicer.util.arrayFromVolume(ultrasound)[::4, ::4, ::4])
        sector = np.stack([4 * i, 4 * j, 4 * k, np.ones_like(i)])
        offsets = (voxelToWorld(ultrasound) - voxelToWorld(self.ct) @ voxelToCt) @ sector
        return float(np.linalg.norm(offsets, axis=0).mean())
