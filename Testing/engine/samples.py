"""Small volumes and files for the tests of input and output."""

import numpy as np
import pydicom
from hypothesis import strategies as st
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundMultiFrameImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from usreg import Volume

PATIENT = "Nordmann^Kari"
LPS_IDENTITY = np.diag([-1.0, -1.0, 1.0, 1.0])


def sector(shape=(20, 22, 24)):
    """A pyramid with its apex at k = 0."""
    k, j, i = (np.linspace(0, 1, side).reshape([-1] + [1] * (2 - axis)) for axis, side in enumerate(shape))
    return (np.abs(j - 0.5) < 0.45 * k) & (np.abs(i - 0.5) < 0.45 * k)


def speckle(shape=(20, 22, 24), seed=0):
    return np.random.default_rng(seed).integers(1, 256, shape, dtype=np.uint8) * sector(shape)


def rigid(rotation_vector=(0.3, -0.2, 0.5), shift=(12.0, -30.0, 7.0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), shift
    return matrix


def oblique_volume():
    return Volume(speckle(), rigid() @ np.diag([0.5, 0.6, 0.7, 1]))


def _triples(low, high):
    return st.tuples(*[st.floats(low, high, allow_subnormal=False)] * 3)


rigid_motions = st.builds(rigid, _triples(-3.2, 3.2), _triples(-900, 900))
affines = st.builds(
    lambda motion, spacing, flips, order: motion @ np.diag([*np.multiply(spacing, flips), 1])[:, [*order, 3]],
    rigid_motions,
    _triples(0.1, 4),
    st.tuples(*[st.sampled_from([1, -1])] * 3),
    st.permutations(range(3)),
)


def write_nrrd(path, voxels, *fields):
    """A raw uint8 NRRD with exactly these header fields, as programs other than ITK write it."""
    sizes = " ".join(map(str, voxels.shape[::-1]))
    header = ["NRRD0005", "type: uint8", "encoding: raw", f"dimension: {voxels.ndim}", f"sizes: {sizes}", *fields]
    path.write_bytes("\n".join([*header, "", ""]).encode() + voxels.tobytes())
    return path


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def dicom(pixels, sop_class=UltrasoundMultiFrameImageStorage, **attributes):
    """A DICOM image from pixels shaped [image, row, column], or [image, row, column, 3] for RGB."""
    bits, colour = 8 * pixels.itemsize, pixels.ndim == 4
    dataset = item(
        SOPClassUID=sop_class,
        SOPInstanceUID=generate_uid(),
        PatientName=PATIENT,
        Modality="US",
        NumberOfFrames=len(pixels),
        Rows=pixels.shape[1],
        Columns=pixels.shape[2],
        SamplesPerPixel=3 if colour else 1,
        PhotometricInterpretation="RGB" if colour else "MONOCHROME2",
        **({"PlanarConfiguration": 0} if colour else {}),
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=int(pixels.dtype.kind == "i"),
        PixelData=pixels.tobytes(),
    )
    dataset.update(attributes)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def region(x_cm, y_cm, y_units=3):
    return item(PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=y_units, PhysicalDeltaX=x_cm, PhysicalDeltaY=y_cm)


def philips_cartesian(frames, spacing_mm):
    """QLAB's export of frames shaped [frame, k, j, i], 40 ms apart."""
    dataset = dicom(frames.reshape(-1, *frames.shape[2:]), "1.2.840.113543.6.6.1.3.10002", FrameTime=40)
    dataset.NumberOfFrames = len(frames)
    dataset.update(region(spacing_mm[0] / 10, spacing_mm[1] / 10))
    block = dataset.private_block(0x3001, "Philips3D", create=True)
    block.add_new(0x01, "UL", frames.shape[1])
    block.add_new(0x03, "FD", spacing_mm[2] / 10)
    return dataset


def save(dataset, path):
    dataset.preamble = bytes(128)
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    if pydicom.__version__.startswith("2."):
        dataset.is_little_endian, dataset.is_implicit_VR = True, dataset.file_meta.TransferSyntaxUID.is_implicit_VR
        dataset.save_as(path, write_like_original=False)
    else:
        dataset.save_as(path, enforce_file_format=True)
    return path
