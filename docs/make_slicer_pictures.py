"""Make the tutorial's pictures by running the module in the test host.

Run from the repository root: python -m docs.make_slicer_pictures
"""

from io import BytesIO
from pathlib import Path

import numpy as np
import slicer
import vtk
from PIL import Image, ImageDraw, ImageFont
from PySide6 import QtCore
from vtk.util.numpy_support import vtk_to_numpy

from Testing.slicer_host import Host, boot
from Testing.slicer_host.data_model import VIEW_PIXELS, VIEWS
from Testing.slicer_module.scenes import add_markups, add_sequence, add_volume
from usreg import Volume
from usreg.simulation import Heart, Scanner, SimulatedPair
from usreg.simulation.chest import Chest
from usreg.simulation.poses import behind_left_atrium
from usreg.simulation.procedure import Procedure

FOLDER = Path(__file__).parents[1] / "Resources/Screenshots"
GAP = 4
PANEL_PIXELS = 460


def view_picture(host: Host, view: str, caption: str) -> Image.Image:
    """A slice view, with the module's banner if it has put one up."""
    picture = Image.fromarray(host.model.render(view))
    ImageDraw.Draw(picture).text(
        (8, 6), caption, "white", ImageFont.load_default(18), stroke_width=2, stroke_fill="black"
    )
    if host.banner():
        (actor,), text = host.layout.views[view].drawn, vtk.vtkImageData()
        vtk.vtkTextRenderer.GetInstance().RenderString(actor.GetTextProperty(), actor.GetInput(), text, [0, 0], 72)
        pixels = vtk_to_numpy(text.GetPointData().GetScalars()).reshape(*text.GetDimensions()[1::-1], 4)
        banner, (x, y) = Image.fromarray(pixels[::-1]), actor.GetPosition()
        banner = banner.crop(banner.getbbox())
        picture.paste(banner, (round(x * VIEW_PIXELS - banner.width / 2), round((1 - y) * VIEW_PIXELS)), banner)
    return picture


def panel_picture(host: Host) -> Image.Image:
    window, file = host.widget.parent.native, QtCore.QBuffer()
    host.qapp.processEvents()
    window.resize(PANEL_PIXELS, window.heightForWidth(PANEL_PIXELS))
    host.qapp.processEvents()
    window.grab().save(file, "PNG")
    return Image.open(BytesIO(file.data().data()))


def save(rows: list[list[Image.Image]], name: str) -> None:
    widths = [max(picture.width for picture in column) + GAP for column in zip(*rows, strict=True)]
    heights = [max(picture.height for picture in row) + GAP for row in rows]
    sheet = Image.new("RGB", (sum(widths) - GAP, sum(heights) - GAP), "white")
    for j, row in enumerate(rows):
        for i, picture in enumerate(row):
            sheet.paste(picture, (sum(widths[:i]), sum(heights[:j])))
    sheet.save(FOLDER / name, quality=88)


def save_before_and_after(host: Host, name: str) -> None:
    button, rows = host.widget.ui.beforeButton.native, []
    for caption, signal in (("Before", button.pressed), ("After", button.released)):
        signal.emit()
        rows.append([view_picture(host, view, f"{caption}, {plane.lower()}") for view, plane in VIEWS.items()])
    save(rows, name)


def save_beside_panel(host: Host, views: list[Image.Image], name: str) -> None:
    panel = panel_picture(host)
    save([[panel, *(view.resize((panel.height,) * 2, Image.Resampling.LANCZOS) for view in views)]], name)


def add_ct(ct: Volume) -> None:
    display = add_volume(ct, "CT").GetDisplayNode()
    display.AutoWindowLevelOff()
    display.SetWindowLevel(800, 280)


def register(host: Host) -> None:
    ui = host.widget.ui
    host.click(ui.exampleButton)
    host.click(ui.registerButton)
    save_before_and_after(host, "fusion.jpg")
    save([[panel_picture(host)]], "panel.png")
    ui.viewBox.currentIndex = 1
    save_before_and_after(host, "two-colours.jpg")


def fuse(host: Host) -> None:
    chest, ui = Chest.procedural(Heart(0)), host.widget.ui
    image = chest.view(chest.probe(np.random.default_rng(0), flat=True), Scanner(), flat=True, size=256, seed=0).fixed
    add_ct(chest.ct)
    ui.fixedSelector.setCurrentNode(add_volume(image, "2D TEE"))
    ui.esophagusSelector.setCurrentNode(add_markups("vtkMRMLMarkupsCurveNode", chest.esophagus, "Esophagus"))
    ui.fusion.collapse(False)
    ui.samePhaseBox.checked = True
    host.click(ui.fuseButton)
    save_beside_panel(host, [view_picture(host, "Red", "In the plane of the image")], "first-fusion.jpg")
    ui.fusion.collapse(True)


def lose_contact(host: Host) -> None:
    from USVolumeRegistrationLib.panel import follower  # It needs the host to have started.

    procedure = Procedure(no_contact=((0.05, 1),))
    reference, (first, blind) = procedure.reference(), procedure.frames(0.2)
    view = behind_left_atrium(np.random.default_rng([procedure.seed, 6]))
    add_ct(SimulatedPair(reference[0], reference[0], np.eye(4), Heart(procedure.seed), view).ct())
    add_sequence(reference, "Reference heartbeat")
    live = add_volume(first.volume, "Live TEE")
    follower.STALE_SECONDS = np.inf  # Taking a picture pauses the feed.
    host.click(host.widget.ui.followButton)
    following = view_picture(host, "Green", "Following")
    slicer.util.updateVolumeFromArray(live, blind.volume.voxels)
    host.waitUntil(lambda: host.banner() == "TRACKING LOST")
    save_beside_panel(host, [following, view_picture(host, "Green", "The probe has lost contact")], "follow.jpg")


def main() -> None:
    host = boot()
    host.openModule()
    for story in (register, fuse, lose_contact):
        slicer.mrmlScene.Clear(0)
        story(host)
    host.unloadModule()


if __name__ == "__main__":
    main()
