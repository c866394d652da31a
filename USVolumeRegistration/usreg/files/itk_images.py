"""NRRD, NIfTI and MetaImage files, through SimpleITK."""

from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usreg.compute.limits import check_size
from usreg.errors import InputError, is_out_of_memory
from usreg.files import metaimage, nifti, plus
from usreg.files.itk_bridge import affine_from_image, bytes_per_value, values_from_image
from usreg.files.nrrd import read_nrrd
from usreg.files.sequence import Index
from usreg.files.stored import DAMAGED, Stored, as_grey_frames, grey_from_colour


def read_itk_image(path: Path, image_io: str, name: str) -> Stored:
    try:
        return plus.as_recorded(read_nrrd(path, name) if image_io == "NrrdImageIO" else _read(path, image_io, name))
    except InputError:
        raise
    except (LookupError, RuntimeError, ValueError) as error:  # ITK's message may quote the header
        if is_out_of_memory(error):
            raise MemoryError from None
        if path.suffix.lower() in (".nhdr", ".mhd"):
            cause = "the header is damaged, or the data file that it names is missing or truncated"
        else:
            cause = f"{DAMAGED}, or is not what its extension says"
        raise InputError(f"{name}: {cause}") from None


def _read(path: Path, image_io: str, name: str) -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(image_io)
    if image_io == "NiftiImageIO":
        with nifti.opened(reader, name):
            _check_claimed_size(reader, name)
            image = nifti.read_whole(reader, name)
    else:
        metaimage.check_dimensions(path, name)
        reader.ReadImageInformation()
        _check_claimed_size(reader, name)
        image = reader.Execute()

    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    values = values_from_image(image)
    if image_io == "MetaImageIO" and not metaimage.is_intact(path, values.nbytes):
        raise InputError(f"{name}: {DAMAGED}")
    if values.shape[-1] > 1 and (header.get("datatype") in ("128", "2304") or plus.is_sequence(header)):
        values = values.swapaxes(0, 1) if plus.is_stacked(header, len(values)) else values
        frames = grey_from_colour(values, name)
    else:
        frames = as_grey_frames(values, name)
    affine = nifti.skewed_affine(header)
    affine = affine_from_image(image) if affine is None else affine
    if image.GetDimension() < 4:
        return Stored(frames, affine, keys=header)
    steps = image.GetOrigin()[3] + image.GetSpacing()[3] * np.arange(len(frames))  # ITK has converted milliseconds
    unitless_nifti = "xyzt_units" in header and int(header["xyzt_units"]) & 0x38 not in (8, 16, 24)
    times = None if image.GetSpacing()[3] == 1 or unitless_nifti else steps
    index = Index.of(len(frames), steps) if image_io == "NiftiImageIO" else None
    return Stored(frames, affine, times, index=index, keys=header)


def _check_claimed_size(reader: sitk.ImageFileReader, name: str) -> None:
    size, keys = reader.GetSize(), dict.fromkeys(reader.GetMetaDataKeys(), "")
    axes = 2 if len(size) == 3 and plus.is_sequence(keys) else 3
    check_size(name, size[:axes], prod(size[axes:]) * reader.GetNumberOfComponents(), bytes_per_value(reader))
