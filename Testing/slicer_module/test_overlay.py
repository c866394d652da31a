"""What the views show for checking, measured on what Slicer's own displayable managers would draw."""

from itertools import permutations

import numpy as np
import pytest
import slicer
import vtk
from slicer import util
from vtk.util.numpy_support import vtk_to_numpy

from Testing.slicer_host.screen import Screen
from Testing.slicer_module.chests import view
from Testing.slicer_module.places import A, B, C, rigid, same_place, to_world
from Testing.slicer_module.scenes import add_transform, add_volume, add_warp
from usreg import Volume
from usreg.simulation import sector_points
from USVolumeRegistrationLib.display.layers import STYLES
from USVolumeRegistrationLib.display.overlay import CONTOUR_COLOUR
from USVolumeRegistrationLib.display.sector import Sector

BALL, RADIUS_MM = np.array([6.0, -4, 58]), 25.0
VIEWS = ("Red", "Green", "Yellow")


def ball_ct(spacing=(0.7, 0.7, 2.0), inside=350, outside=50):
    """A ball at BALL, on an oblique grid, with edges that are one voxel wide."""
    shape = np.round(130 / np.array(spacing)).astype(int)
    to_local = np.diag([*spacing, 1.0])
    to_local[:3, 3] = -65
    to_local = rigid(30, (1, 2, 0), BALL) @ to_local
    points = np.indices(shape[::-1])[::-1].T.transpose(2, 1, 0, 3) @ to_local[:3, :3].T + to_local[:3, 3]
    share = np.clip((RADIUS_MM - np.linalg.norm(points - BALL, axis=-1)) / max(spacing) + 0.5, 0, 1)
    return Volume((outside + share * (inside - outside)).astype(np.int16), to_local)


class Shown:
    def __init__(self, host, panel, tee, ct):
        self.host, self.ui, self.overlay = host, panel.ui, panel.controller.views.overlay
        self.tee, self.ct = add_volume(tee, "TEE"), add_volume(ct, "CT")
        self.ui.ctSelector.setCurrentNode(self.ct)
        self.ui.shownSelector.setCurrentNode(self.tee)

    def contours(self, name):
        self.host.qapp.processEvents()
        with Screen(self.host.model, name) as screen:
            return screen.cuts(CONTOUR_COLOUR)

    def off_the_ball_mm(self, name):
        return abs(np.linalg.norm(self.contours(name) - (to_world(self.ct) @ [*BALL, 1])[:3], axis=1) - RADIUS_MM)

    def plane(self, name):
        self.host.qapp.processEvents()
        return util.arrayFromVTKMatrix(self.host.model.views[name].GetSliceNode().GetXYToRAS())


@pytest.fixture
def shown(host, panel, pair):
    return Shown(host, panel, pair.fixed, ball_ct((1.4, 1.4, 2.0)))


@pytest.mark.parametrize(
    "ct",
    [{"spacing": (0.7, 0.7, 2.0)}, {"spacing": (1.5, 1.5, 1.5), "inside": 40, "outside": -100}],
    ids=["contrast", "none"],
)
def test_the_ultrasound_is_grey_and_the_contours_lie_on_the_cts_edge(host, panel, pair, ct):
    shown = Shown(host, panel, pair.fixed, ball_ct(**ct))
    for name in VIEWS:
        picture = host.model.render(name)
        assert picture.max() > 150 and np.ptp(picture, axis=-1).max() == 0
        assert shown.off_the_ball_mm(name).max() < 0.3
    assert not panel.ui.opacitySlider.visible


def test_the_contours_stay_on_the_ct_wherever_it_is_put(shown):
    for parent in (add_transform(rigid(10, (0, 1, 0), (4, 5, 0))), None):
        shown.ct.SetAndObserveTransformNodeID(parent and parent.GetID())
        assert shown.off_the_ball_mm("Red").max() < 0.3
    shown.ui.levelBox.value = 300
    assert 0.7 < shown.off_the_ball_mm("Red").min() < 2
    add_warp(shown.ct)
    assert len(shown.contours("Red")) == 0


def test_the_contours_are_made_again_where_the_ultrasound_comes_to_rest(host, panel, pair):
    far = rigid(0, (1, 0, 0), (0, 0, 600))
    shown = Shown(host, panel, pair.fixed.moved(far), ball_ct((2.0, 2.0, 2.0)))
    assert len(shown.contours("Red")) == 0
    add_transform(np.linalg.inv(far), shown.tee)
    host.waitUntil(lambda: shown.overlay.contours.node.GetPolyData().GetNumberOfPoints(), seconds=30)
    assert shown.off_the_ball_mm("Red").max() < 0.3


def test_the_views_follow_the_probe_and_keep_the_users_slice(host, shown):
    red = host.model.views["Red"]
    red.SetSliceOffset(red.GetSliceOffset() + 7)
    before, picture = {name: shown.plane(name) for name in VIEWS}, host.model.render("Red").astype(int)
    transform = add_transform(C, shown.tee)
    assert all(same_place(shown.plane(name), C @ before[name]) for name in VIEWS)
    assert abs(host.model.render("Red") - picture).mean() < 0.1
    transform.CreateDefaultDisplayNodes()
    transform.GetDisplayNode().SetEditorVisibility(True)
    util.updateTransformMatrixFromArray(transform, A)
    assert same_place(shown.plane("Red"), C @ before["Red"])

    shown.ui.probePlanesBox.checked = False
    axial = shown.plane("Red")
    assert red.GetSliceNode().GetOrientation() == "Axial"
    add_transform(B, shown.tee)
    assert same_place(shown.plane("Red"), axial)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_probe_is_at_the_top_however_the_file_stores_its_axes(order, flat):
    volume = view(flat).fixed  # Its beam runs along z.
    for flipped in ((), (0, 1, 2)):
        voxels, to_local = volume.voxels.transpose(order), volume.voxel_to_world[:, [*(2 - n for n in order[::-1]), 3]]
        if flipped:
            to_local = np.c_[-to_local[:, :3], to_local @ [*np.array(voxels.shape[::-1]) - 1, 1]]
        node = add_volume(Volume(np.flip(voxels, flipped).copy(), A @ to_local), "TEE")
        frame = np.linalg.solve(A, Sector.of(node).frame(node))
        assert frame[:3, 1] == pytest.approx((0, 0, -1), abs=1e-6)
        assert np.linalg.det(frame) == pytest.approx(1)
        if flat:
            assert abs(frame[1, 2:]) == pytest.approx((1, 0), abs=1e-6)


def test_a_scanners_screen_is_shown_as_it_is_stored():
    screen = np.random.default_rng(0).integers(0, 256, (1, 200, 300, 3), np.uint8)
    screen[:, 150:, 280:] = 0
    node = util.addVolumeFromArray(screen, np.eye(4), "screen", "vtkMRMLVectorVolumeNode")
    assert Sector.of(node).frame(node)[:3, :2].T.tolist() == [[1, 0, 0], [0, -1, 0]]


def test_the_3d_view_looks_at_a_sector_that_has_the_ultrasounds_shape(host, shown, pair):
    add_transform(A, shown.tee)
    shown.ui.probePlanesBox.checked = False
    sector, distance = shown.overlay.sector.node, vtk.vtkImplicitPolyDataDistance()
    distance.SetInput(sector.GetPolyData())
    points = (np.linalg.solve(to_world(sector), A) @ sector_points(pair.fixed))[:3].T
    assert max(map(distance.EvaluateFunction, points[::7])) < 3
    corners = vtk_to_numpy(sector.GetPolyData().GetPoints().GetData())[::20]
    assert np.linalg.norm(corners[:, None] - points, axis=-1).min(1).max() < 8
    assert sector.GetDisplayNode().GetVisibility3D() and not sector.GetDisplayNode().GetVisibility2D()
    assert np.linalg.norm(host.model.camera.GetFocalPoint() - (A @ [*points.mean(0), 1])[:3]) < 20


def test_side_by_side_shows_the_ct_in_the_same_planes_and_gives_the_layout_back(host, shown):
    layout = host.model.layout.GetLayoutNode()
    layout.SetViewArrangement(layout.SlicerLayoutConventionalView)
    shown.ui.styleBox.currentIndex = STYLES.index("sideBySide")
    upper, lower = host.model.views["Green"], host.model.views["Green+"]
    assert layout.GetViewArrangement() == layout.SlicerLayoutThreeOverThreeView
    assert [row.GetBackgroundLayer().GetVolumeNode() for row in (upper, lower)] == [shown.tee, shown.ct]
    offset = upper.GetSliceOffset()
    lower.SetSliceOffset(offset + 5)
    assert upper.GetSliceOffset() == pytest.approx(offset + 5)
    add_transform(rigid(10, (0, 0, 1), (3, 0, 0)), shown.tee)
    assert all(same_place(shown.plane(name), shown.plane(f"{name}+")) for name in VIEWS)
    assert shown.off_the_ball_mm("Green+").max() < 0.3

    shown.ui.styleBox.currentIndex = STYLES.index("blend")
    assert layout.GetViewArrangement() == layout.SlicerLayoutConventionalView
    assert len(shown.contours("Green")) == 0


def test_the_contours_are_not_saved_and_come_back_with_the_scene(host, shown, tmp_path):
    red = host.model.views["Red"]
    red.SetSliceOffset(red.GetSliceOffset() + 7)
    plane, models = shown.plane("Red"), len(util.getNodesByClass("vtkMRMLModelNode"))
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    assert np.allclose(shown.plane("Red"), plane, atol=0.01)
    shown.ct = shown.ui.ctSelector.currentNode()
    assert shown.off_the_ball_mm("Red").max() < 0.3
    assert len(util.getNodesByClass("vtkMRMLModelNode")) == models

    slicer.mrmlScene.RemoveNode(shown.ui.shownSelector.currentNode())
    host.qapp.processEvents()
    assert len(util.getNodesByClass("vtkMRMLModelNode")) == models - 2
