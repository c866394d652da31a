"""The one function that decides whether a result is trusted."""

from math import isfinite
from typing import NamedTuple

from usreg.trust.evidence import Evidence
from usreg.trust.rules import MOST_ERROR, RULES


class Verdict(NamedTuple):
    trusted: bool
    reason: str
    reason_code: str
    expected_error_mm: float


def judge(evidence: Evidence) -> Verdict:
    """Trusted if everything was measured, every rule holds, and the expected error is within the limit."""
    if not all(isfinite(value) for finding in evidence.findings for value in finding.measures().values()):
        reason = "The fit could not be measured. Check that both images show anatomy."
        return Verdict(False, reason, "not-measured", evidence.limit_mm)
    expected = 0.0
    for finding in evidence.findings:
        expected = finding.widen(expected)
    for rule in RULES:
        for finding in evidence.findings:
            if isinstance(finding, rule.about) and not rule.holds(finding, evidence):
                return Verdict(False, rule.advice.format(**vars(finding)), rule.code, max(expected, evidence.limit_mm))
    if not expected <= MOST_ERROR * evidence.limit_mm:
        reason = (
            f"The fit is loose, and may be off by {expected:.1f} mm. Use the same cardiac phase, or a sequence, "
            "and a clearer view with more of the heart in it."
        )
        return Verdict(False, reason, "loose-fit", max(expected, evidence.limit_mm))
    return Verdict(True, "The anatomy fits closely where the images overlap.", "trusted", expected)
