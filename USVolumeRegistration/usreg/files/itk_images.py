"""NRRD, NIfTI and MetaImage files, through SimpleITK."""

from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usreg.compute.limits import check_size
from usreg.errors import InputError
from usreg.files import metaimage, nifti, nrrd
from usreg.files.itk_bridge import affine_from_image, frames_from_image, is_grey_as_colour
from usreg.files.sequence import Index
from usreg.files.stored import DAMAGED, Stored, grey_from_colour


def read_itk_image(path: Path, image_io: str, name: str) -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(image_io)
    try:
        if image_io == "NiftiImageIO":
            with nifti.opened(reader, name):
                _check_claimed_size(reader, name)
                image = nifti.read_whole(reader, name)
        elif image_io == "NrrdImageIO":
            with nrrd.opened(reader):
                _check_claimed_size(reader, name)
                image = reader.Execute()
        else:
            metaimage.check_dimensions(path, name)
            reader.ReadImageInformation()
            _check_claimed_size(reader, name)
            image = reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{name}: {_cause(str(error), path)}") from None

    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    frames = frames_from_image(image)
    if image_io == "MetaImageIO" and not metaimage.is_intact(path, frames.nbytes):
        raise InputError(f"{name}: {DAMAGED}")
    if _is_colour(image, header, frames):
        channels = image.GetNumberOfComponentsPerPixel()
        frames = grey_from_colour(frames.reshape(channels, -1, *frames.shape[1:]), name)
    # ITK puts 1 mm in place of a spacing that a NRRD header leaves out.
    bare = image_io == "NrrdImageIO" and not {"NRRD_space", "NRRD_kinds[0]"} & header.keys()
    missing = "the header states no voxel spacing" if bare and set(image.GetSpacing()) == {1.0} else ""
    affine = nifti.skewed_affine(header)
    if affine is None:
        affine = nrrd.space_correction(header) @ affine_from_image(image)
    count = len(frames)
    return Stored(frames, affine, _times(image, header, count), missing, _index(image, image_io, header, count))


def _check_claimed_size(reader: sitk.ImageFileReader, name: str) -> None:
    size = reader.GetSize()
    one_value = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    check_size(name, size[:3], prod(size[3:]) * reader.GetNumberOfComponents(), one_value)


def _cause(itk_message: str, path: Path) -> str:
    """ITK's message spans lines and may quote the header, so it is never passed on."""
    if "allocate" in itk_message:
        return "there is not enough memory to read it"
    if path.suffix.lower() in (".nhdr", ".mhd"):
        return "the header is damaged, or the data file that it names is missing or truncated"
    return f"{DAMAGED}, or is not what its extension says"


def _is_colour(image: sitk.Image, header: dict[str, str], frames: np.ndarray) -> bool:
    """Whether vector components are colour channels. SimpleITK puts a NRRD's list of frames there too."""
    if image.GetNumberOfComponentsPerPixel() not in (3, 4) or nrrd.index_field(header, "values"):
        return False
    kind = header.get("NRRD_kinds[pixel]", "")
    nifti_rgb = header.get("datatype") in ("128", "2304")
    return "color" in kind or nifti_rgb or image.GetDimension() == 4 or (kind != "list" and is_grey_as_colour(frames))


def _times(image: sitk.Image, header: dict[str, str], count: int) -> np.ndarray | None:
    """Seconds for each frame, or None where the file only numbers them."""
    if image.GetDimension() < 4:
        return nrrd.times(header, count)
    unitless_nifti = "xyzt_units" in header and int(header["xyzt_units"]) & 0x38 not in (8, 16, 24)
    return None if image.GetSpacing()[3] == 1 or unitless_nifti else _fourth_axis(image, count)


def _fourth_axis(image: sitk.Image, count: int) -> np.ndarray:
    """ITK has converted NIfTI's milliseconds."""
    return image.GetOrigin()[3] + image.GetSpacing()[3] * np.arange(count)


def _index(image: sitk.Image, image_io: str, header: dict[str, str], count: int) -> Index | None:
    if image_io == "NrrdImageIO":
        return nrrd.index(header, count)
    if image_io == "NiftiImageIO" and image.GetDimension() == 4:
        return Index.of(count, _fourth_axis(image, count))
    return None
