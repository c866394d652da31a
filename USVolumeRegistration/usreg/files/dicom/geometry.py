"""Where one DICOM image lies, in millimetres, and when it was taken."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import Dataset

from usreg.files.dicom.vendors import philips_spacing, physical_deltas, regions
from usreg.files.itk_bridge import affine_from_grid

NO_SPACING = "the DICOM header states no voxel spacing"
_PERCENT = re.compile(r"(\d+(?:\.\d+)?) ?%|^TP(\d+)PC")  # the second is Siemens's scan option


@dataclass(frozen=True, eq=False)
class Image:
    """A classic file of one image, or one frame of a multi-frame file."""

    dataset: Dataset
    number: int = 0

    def find(self, macro: str, keyword: str) -> Any:
        """An attribute of an enhanced image's functional group `macro`, or of a classic image."""
        shared, own = (self.dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))
        groups = (*([own[self.number]] if self.number < len(own) else []), *shared, self.dataset)
        items = [item for group in groups for item in group.get(macro) or []]
        return next((value for item in (*items, self.dataset) if (value := item.get(keyword)) not in (None, "")), None)

    @cached_property
    def position(self) -> np.ndarray | None:
        in_patient = self.find("PlanePositionSequence", "ImagePositionPatient")
        stated = in_patient or self.find("PlanePositionVolumeSequence", "ImagePositionVolume")
        return np.array(stated, dtype=np.float64) if stated else None

    @cached_property
    def direction(self) -> np.ndarray:
        cosines = (
            self.find("PlaneOrientationSequence", "ImageOrientationPatient")
            or self.find("PlaneOrientationVolumeSequence", "ImageOrientationVolume")
            or (1, 0, 0, 0, 1, 0)
        )
        i, j = np.array(cosines, dtype=np.float64).reshape(2, 3)
        return np.column_stack([i, j, np.cross(i, j)])

    @cached_property
    def in_plane(self) -> list[float] | None:
        """Millimetres along (i, j). PixelSpacing gives the distance between rows, which is j, first."""
        pixel_spacing = self.find("PixelMeasuresSequence", "PixelSpacing")
        stated = philips_spacing(self.dataset) or physical_deltas([*regions(self.dataset), self.dataset][0])
        return stated[:2] if stated else pixel_spacing and [float(pixel_spacing[1]), float(pixel_spacing[0])]

    @property
    def between_slices(self) -> float | None:
        if private := philips_spacing(self.dataset):
            return private[2]
        stated = (self.find("PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness"))
        return next((abs(float(value)) for value in stated if value), None)

    @property
    def is_tissue(self) -> bool:
        """An Enhanced US Volume may also hold flow or elasticity, at the same places and times."""
        return self.find("ImageDataTypeSequence", "DataType") in (None, "TISSUE_INTENSITY")

    @cached_property
    def moments(self) -> dict[str, float]:
        """When it was taken, on each clock that the header has, by the clock's unit. The most telling comes first."""
        cardiac, temporal = "CardiacSynchronizationSequence", "TemporalPositionSequence"
        percent = self.find(cardiac, "NominalPercentageOfCardiacPhase")
        delay = self.find(cardiac, "NominalCardiacTriggerDelayTime")
        index = self.find("FrameContentSequence", "TemporalPositionIndex")
        stated = {
            "s": self.find(temporal, "TemporalPositionTimeOffset"),
            "%": self._percent_in_words() if percent is None else percent,
            "ms": self.dataset.get("TriggerTime") if delay is None else delay,
            "": self.dataset.get("TemporalPositionIdentifier") if index is None else index,
        }
        return {unit: float(value) for unit, value in stated.items() if value not in (None, "")}

    def evenly_spaced(self, slices: int) -> tuple[np.ndarray, str]:
        """voxel_to_world of a stack that starts here and states no further positions, and what is missing."""
        spacing = (*(self.in_plane or (1, 1)), self.between_slices or 1)
        affine = affine_from_grid(spacing, (0, 0, 0) if self.position is None else self.position, self.direction)
        if not self.in_plane:
            return affine, NO_SPACING
        if slices > 1 and not self.between_slices:
            return (
                affine,
                "the DICOM header states no spacing between its images, so it may be a 2D clip and not a volume",
            )
        return affine, ""

    def _percent_in_words(self) -> str | None:
        """Most CT scanners state the phase only in a text, such as "CorCTA 0.75 Bv40 70 %"."""
        options = self.dataset.get("ScanOptions") or []
        texts = [options] if isinstance(options, str) else list(options)
        texts += [self.dataset.get(key) or "" for key in ("ImageComments", "SeriesDescription")]
        found = next(filter(None, (_PERCENT.search(str(text)) for text in texts)), None)
        return found[1] or found[2] if found else None
