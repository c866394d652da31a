"""Pictures of a scanner's screen around simulated 2D images, and the DICOM files that scanners make of them."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import uid
from pydicom.encaps import encapsulate

from Testing.engine.samples import dicom, item

TOP, LEFT = 50, 70
SEPIA = (1.0, 0.82, 0.55)


def with_new_noise(image, count):
    """A loop of one [row, column] image."""
    noise = np.random.default_rng(0).normal(1, 0.08, (count, *image.shape))
    return np.where(image > 0, (image * noise).clip(1, 255), 0).astype(np.uint8)


def on_screen(frames, tint=(1, 1, 1), background=0, trace_row=None):
    """RGB frames with a banner, a name, a clock, a logo, a grey bar, a scale and a sweeping ECG trace."""
    count, height, width = frames.shape
    pictures = np.full((count, height + TOP + 50, width + 2 * LEFT, 3), background, np.uint8)
    shown = frames[..., None] * np.array(tint)
    sector_of(pictures, frames)[:] = np.where(frames[..., None] > 0, shown, background)
    pictures[:, TOP : TOP + 90, -30:-16] = np.linspace(255, 0, 90)[:, None, None]
    font, row = ImageFont.load_default(13), trace_row or TOP + height + 25
    for n, pixels in enumerate(pictures):
        picture = Image.fromarray(pixels)
        draw = ImageDraw.Draw(picture)
        draw.rectangle((0, 0, picture.width, 24), (70, 70, 70))
        draw.text((40, 4), f"NORDMANN, KARI  01.02.1950   12:00:{n:02}", "white", font)
        draw.text((LEFT, TOP + 4), "Kari N.\nMI 0.9", "white", font)
        draw.ellipse((4, 30, 30, 56), (20, 110, 230))
        for y in range(TOP, TOP + height, 16):
            draw.line((picture.width - 60, y, picture.width - 55, y), "white", 2)
        x = np.arange(LEFT, LEFT + width)
        draw.line(list(zip(x, row - 18 * (np.abs((x + 9 * n) % 80 - 40) < 3), strict=True)), (30, 230, 90), 2)
        pictures[n] = picture
    return pictures


def sector_of(pictures, frames):
    """The part of the pictures in which `frames` are shown."""
    return pictures[:, TOP : TOP + frames.shape[1], LEFT : LEFT + frames.shape[2]]


def tissue_region(spacing_mm, box=None):
    region = item(RegionSpatialFormat=1, RegionDataType=1, PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3)
    region.PhysicalDeltaX = region.PhysicalDeltaY = spacing_mm / 10
    for corner, value in zip(("MinX0", "MinY0", "MaxX1", "MaxY1"), box or (), strict=False):
        setattr(region, f"RegionLocation{corner}", value)
    return region


def cine(pictures, form="RGB", spacing_mm=0.5, box=None, **tags):
    """`form` is RGB, grey, YBR, JPEG or palette. Frames are 40 ms apart."""
    tags = {"FrameTime": 40, "SequenceOfUltrasoundRegions": [tissue_region(spacing_mm, box)]} | tags
    tall = Image.fromarray(np.concatenate(pictures))
    if form == "grey":
        return dicom(np.reshape(tall.convert("L"), pictures.shape[:3]), **tags)
    if form == "YBR":
        return dicom(np.reshape(tall.convert("YCbCr"), pictures.shape), PhotometricInterpretation="YBR_FULL", **tags)
    if form == "palette":
        indexed = tall.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        table = np.resize(indexed.getpalette(), (256, 3)).astype("<u2") * 257
        dataset = dicom(np.reshape(indexed, pictures.shape[:3]), PhotometricInterpretation="PALETTE COLOR", **tags)
        for n, values in enumerate(table.T):
            dataset.add_new(0x00281101 + n, "US", [256, 0, 16])
            dataset.add_new(0x00281201 + n, "OW", values.astype("<u2").tobytes())
        return dataset
    dataset = dicom(pictures, **tags)
    if form == "JPEG":
        streams = [io.BytesIO() for _ in pictures]
        for picture, stream in zip(pictures, streams, strict=True):
            Image.fromarray(picture).save(stream, "JPEG", quality=85, subsampling="4:2:2")
        dataset.PixelData = encapsulate([stream.getvalue() for stream in streams])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset
