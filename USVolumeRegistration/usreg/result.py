"""What a registration returns."""

from dataclasses import asdict, dataclass, field, replace
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from usreg.compute.motions import turn_deg
from usreg.options import VERSION
from usreg.trust.evidence import Evidence
from usreg.trust.gate import judge

if TYPE_CHECKING:
    import SimpleITK as sitk

FARTHEST_MOTION_MM = 200.0
"""Two sectors that share anatomy lie closer than this, unless their headers have different origins."""


@dataclass(frozen=True, eq=False)
class Registration:
    """A rigid motion, and what a person needs to judge it."""

    moving_to_fixed: np.ndarray
    """4x4 float64, RAS, mm."""
    trusted: bool
    reason: str
    """Why it is trusted or not, and if not, what to do next."""
    reason_code: str
    """A short name for the reason that stays the same between versions, such as "little-overlap"."""
    expected_error_mm: float
    """A bound on the mean error over the fixed sector that holds for nine trusted results in ten."""
    rotation_deg: float
    shift_mm: float
    """How far the centre of the moving sector travels."""
    overlap: float
    """The share of the smaller sector that lies inside the other after alignment, 0 to 1."""
    similarity_before: float
    similarity_after: float
    """Local correlation inside both sectors, -1 to 1."""
    seconds: float
    device: str
    """Where it ran, and why if that is not where it was asked to run."""
    signs: dict[str, float]
    """The measurements behind the verdict."""
    version: str = ""
    """Of the usreg that made it."""
    weights: str = "none"
    """The network's file: "shipped" or "custom", and the first digits of its SHA-256."""
    options: dict[str, Any] = field(default_factory=dict)
    """What it was asked for, as JSON types. No file is named, since a file's name may be a patient's."""

    @classmethod
    def of(
        cls, matrix: np.ndarray, evidence: Evidence, centre: np.ndarray, seconds: float, device: str
    ) -> "Registration":
        """Every result is made here, so each passes the gate. `centre` is the moving sector's, as (x, y, z, 1)."""
        signs = evidence.signs()
        return cls(
            matrix,
            *judge(evidence),
            rotation_deg=turn_deg(matrix),
            shift_mm=float(np.linalg.norm(matrix @ centre - centre)),
            overlap=signs.get("overlap", 0.0),
            similarity_before=signs.get("similarity_before", 0.0),
            similarity_after=signs.get("similarity", 0.0),
            seconds=seconds,
            device=device,
            signs=signs,
            version=VERSION,
        )

    def made_with(self, weights: str | None = None, **options: Any) -> "Registration":
        """The same result, with these on record. Options that are None or "" were not given, and are left out."""
        given = {name: np.asarray(value).tolist() for name, value in options.items() if value is not None}
        given = {name: value for name, value in given.items() if value != ""}
        return replace(self, weights=weights or self.weights, options=self.options | given)

    @property
    def in_ct(self) -> bool:
        """Whether the moving image is a CT, as for `locate` and `register_slice`."""
        return "same_phase" in self.options

    @property
    def is_motion(self) -> bool:
        """Whether `rotation_deg` and `shift_mm` tell of a movement, and not of where two headers put their origins."""
        return not self.in_ct and self.shift_mm <= FARTHEST_MOTION_MM

    def summary(self) -> dict[str, str]:
        """The result for a person, as labels and their texts. The verdict comes first."""
        rows = {"Trusted" if self.trusted else "NOT TRUSTED": self.reason}
        similarity = f"{self.similarity_after:.2f}"
        if self.is_motion:
            rows["Motion"] = f"{self.rotation_deg:.1f} degrees, {self.shift_mm:.1f} mm"
            similarity = f"{self.similarity_before:.2f} before, {similarity} after"
        if self.trusted:
            rows["Expected error"] = f"up to {self.expected_error_mm:.1f} mm"
        rows |= {"Overlap": f"{self.overlap:.0%}", "Similarity": similarity}
        for image in ("CT", "US"):
            if (number := self.signs.get(f"{image.lower()}_frame")) is not None:
                rows[f"{image} frame"] = f"{number:.0f}"
        rows["Time"] = f"{self.seconds:.2f} s on {self.device}"
        return rows | {"Made with": f"usreg {self.version}, weights: {self.weights}"}

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        cell, verdict = "text-align: left", f"color: white; background: {'#1a7f37' if self.trusted else '#b35900'}"
        rows = (
            f'<tr style="{"" if number else verdict}">'
            f'<th style="{cell}">{label}</th><td style="{cell}">{escape(text)}</td></tr>'
            for number, (label, text) in enumerate(self.summary().items())
        )
        return f"<table>{''.join(rows)}</table>"

    def to_sitk(self) -> "sitk.Transform":
        """The motion in ITK's convention: a fixed point to its moving point, LPS."""
        from usreg.files.itk_bridge import transform_from_matrix

        return transform_from_matrix(self.moving_to_fixed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a transform file that Slicer, ITK and SimpleITK open."""
        from usreg.files import write_transform

        write_transform(self.moving_to_fixed, path)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types."""
        return {**asdict(self), "moving_to_fixed": self.moving_to_fixed.tolist()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Registration":
        return cls(**{**fields, "moving_to_fixed": np.array(fields["moving_to_fixed"], dtype=np.float64)})
