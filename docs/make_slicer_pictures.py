"""Make the tutorial's pictures by running the module in the test host.

Run from the repository root: python -m docs.make_slicer_pictures
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from Testing.slicer_host import Host, boot
from Testing.slicer_host.data_model import VIEW_PIXELS, VIEWS

FOLDER = Path(__file__).parents[1] / "Resources/Screenshots"
GAP = 4


def save_before_and_after(host: Host, name: str) -> None:
    step = VIEW_PIXELS + GAP
    picture = Image.new("RGB", (3 * step - GAP, 2 * step - GAP), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(18)
    button = host.widget.ui.beforeButton.native
    for row, (caption, signal) in enumerate((("Before", button.pressed), ("After", button.released))):
        signal.emit()
        for column, (view, plane) in enumerate(VIEWS.items()):
            picture.paste(Image.fromarray(host.model.render(view)), (column * step, row * step))
            corner = (column * step + 8, row * step + 6)
            draw.text(corner, f"{caption}, {plane.lower()}", "white", font, stroke_width=2, stroke_fill="black")
    picture.save(FOLDER / name, quality=88)


def main() -> None:
    host = boot()
    panel = host.openModule()
    host.click(panel.ui.exampleButton)
    host.click(panel.ui.registerButton)
    save_before_and_after(host, "fusion.jpg")
    window = panel.parent.native
    window.resize(460, window.heightForWidth(460))
    host.qapp.processEvents()
    window.grab().save(str(FOLDER / "panel.png"))
    panel.ui.viewBox.currentIndex = 1
    save_before_and_after(host, "two-colours.jpg")
    host.unloadModule()


if __name__ == "__main__":
    main()
