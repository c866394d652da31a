"""Trusted or not, and why."""

from typing import NamedTuple


class Verdict(NamedTuple):
    trusted: bool
    reason: str
    expected_error_mm: float


def judge(signs: dict[str, float], spacing_mm: float) -> Verdict:
    expected = 3 * signs["scatter"] * spacing_mm
    if signs["overlap"] < 0.15:
        return Verdict(
            False, "The volumes overlap too little. Move the probe back towards the reference view.", expected
        )
    if signs["edge_similarity"] < 0.7 or signs["constraint"] < 0.2 or signs["disagreement"] > 0.7:
        return Verdict(
            False, "The volumes do not look alike in any pose. Check that they show the same heart.", expected
        )
    return Verdict(True, "The volumes agree.", expected)
