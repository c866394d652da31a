"""Make the pictures of the Slicer pages by running the module in the test host. It needs Mesa's EGL.

Run from the repository root: python -m docs.make_slicer_pictures
"""

from io import BytesIO
from pathlib import Path

import numpy as np
import slicer
from PIL import Image, ImageDraw, ImageFont
from PySide6 import QtCore

from Testing.slicer_host import Host, boot
from Testing.slicer_host.screen import Screen
from Testing.slicer_module.scenes import add_sequence, add_volume
from usreg.simulation import Heart, Scanner, probe_movement
from usreg.simulation.chest import Chest
from usreg.simulation.poses import motion
from usreg.simulation.procedure import Procedure

FOLDER = Path(__file__).parents[1] / "Resources/Screenshots"
GAP = 4
PANEL_PIXELS = 440
SLICES = ("Red", "Green", "Yellow")


def view_picture(host: Host, view: str, caption: str = "") -> Image.Image:
    """With the module's banner, if it has put one up."""
    banner = host.layout.views[view].drawn if host.banner() else ()
    with Screen(host.model, view) as screen:
        picture = Image.fromarray(screen.picture(*banner))
    ImageDraw.Draw(picture).text(
        (8, 6), caption, "white", ImageFont.load_default(18), stroke_width=2, stroke_fill="black"
    )
    return picture


def panel_picture(host: Host, height: int = 0) -> Image.Image:
    window, file = host.widget.parent.native, QtCore.QBuffer()
    host.qapp.processEvents()
    window.resize(PANEL_PIXELS, max(window.heightForWidth(PANEL_PIXELS), height))
    host.qapp.processEvents()
    window.grab().save(file, "PNG")
    return Image.open(BytesIO(file.data().data()))


def tiled(rows: list[list[Image.Image]]) -> Image.Image:
    widths = [max(picture.width for picture in column) + GAP for column in zip(*rows, strict=True)]
    heights = [max(picture.height for picture in row) + GAP for row in rows]
    sheet = Image.new("RGB", (sum(widths) - GAP, sum(heights) - GAP), "#efefef")
    for j, row in enumerate(rows):
        for i, picture in enumerate(row):
            sheet.paste(picture, (sum(widths[:i]), sum(heights[:j])))
    return sheet


def save(rows: list[list[Image.Image]], name: str) -> None:
    tiled(rows).save(FOLDER / name, quality=88, subsampling=0)


def save_beside_panel(host: Host, rows: list[list[Image.Image]], name: str) -> None:
    views = tiled(rows)
    save([[panel_picture(host, views.height), views]], name)


def four_views(host: Host) -> list[list[Image.Image]]:
    """As Slicer's default layout has them."""
    return [[view_picture(host, view) for view in row] for row in (("Red", "3D"), ("Green", "Yellow"))]


def fuse_and_register(host: Host) -> None:
    ui, rows = host.widget.ui, []
    host.click(ui.exampleButton)
    host.click(ui.fuseButton)
    save_beside_panel(host, four_views(host), "fuse.jpg")
    ui.styleBox.currentIndex = 1
    save([[view_picture(host, view + row) for view in SLICES] for row in ("", "+")], "side-by-side.jpg")
    ui.styleBox.currentIndex = 0
    host.click(ui.registerButton)
    for caption, signal in (("Before", ui.beforeButton.native.pressed), ("After", ui.beforeButton.native.released)):
        signal.emit()
        rows.append([view_picture(host, view, caption if view == "Red" else "") for view in SLICES])
    save(rows, "fusion.jpg")


def lose_contact(host: Host) -> None:
    from USVolumeRegistrationLib.panel import follower  # It needs the host to have started.

    procedure = Procedure(size=128, no_contact=((0.05, 1),))
    first, blind = procedure.frames(0.2)
    add_volume(Chest.procedural(procedure.heart).ct, "CT")
    add_sequence(procedure.reference(), "Reference heartbeat")
    live = add_volume(first.volume, "Live TEE")
    follower.STALE_SECONDS = np.inf  # Taking a picture pauses the feed.
    host.click(host.widget.ui.fuseButton)
    host.click(host.widget.ui.followButton)
    following = view_picture(host, "Red", "Following")
    slicer.util.updateVolumeFromArray(live, blind.volume.voxels)
    host.waitUntil(lambda: host.banner() == "TRACKING LOST")
    save_beside_panel(host, [[following], [view_picture(host, "Red", "The probe has lost contact")]], "follow.jpg")


def stitch(host: Host) -> None:
    pair, ui = probe_movement(), host.widget.ui
    add_volume(Chest.procedural(pair.heart).ct, "CT")
    add_volume(pair.fixed, "Reference")
    for seed, (name, side, heart) in enumerate([("Left", 1, 0), ("Right", -1, 0), ("Other patient", 0, 5)], start=2):
        pose = pair.fixed_to_heart @ motion(side * np.array([0, 25, 15]), np.zeros(3))
        add_volume(Scanner().scan(Heart(heart), pose, 128, seed), name)
    host.click(ui.fuseButton)
    alone = view_picture(host, "Red", "The reference")
    ui.stitch.collapsed = False
    host.click(ui.stitchButton)
    save_beside_panel(host, [[alone], [view_picture(host, "Red", "The mosaic")]], "stitch.jpg")


def main() -> None:
    host = boot()
    host.openModule()
    for story in (fuse_and_register, lose_contact, stitch):
        slicer.mrmlScene.Clear(0)
        story(host)
    host.unloadModule()


if __name__ == "__main__":
    main()
