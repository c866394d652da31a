"""What a trusted result must show. The first rule that fails gives the reason."""

from collections.abc import Callable
from typing import Any, NamedTuple

from usreg.trust.ct import (
    LEAST_ENHANCED,
    MOST_SCALE,
    MOST_STRETCH,
    Contrast,
    CTFit,
    Deformation,
    Phase,
    Region,
    SecondPlane,
    Stillness,
    fit_of,
)
from usreg.trust.evidence import Evidence, Finding, Unusable
from usreg.trust.planes import LEAST_OVERLAP, PlaneFit
from usreg.trust.volumes import Heartbeat, Loop, Mirror, OffPhase, OtherMethod, Rivals, VolumeFit, Votes

MOST_ERROR = 0.8
"""The largest expected error that is trusted, as a share of the largest error that counts as right."""
MOST_FAINT_ERROR = 0.7
"""The same where the odds are modest and one direction is weakly held, as under the arcs of reverberation."""
LEAST_ODDS = 1.0
CLEAR_ODDS = 5.0
"""Below this the mirror image must be tried too: a heart is symmetric enough to half fit its own."""
LEAST_FIRMNESS = 0.06
"""The symmetric objects of the calibration reach 0.04."""


class Rule(NamedTuple):
    about: type[Finding]
    code: str
    """Users' programs test for it, so it never changes."""
    holds: Callable[[Any, Evidence], bool]
    """Of a finding of that kind, and the whole evidence."""
    advice: str
    """The finding's fields stand in braces."""


_BACK = "Move the probe back towards the reference view."
_NO_FIT = (
    "No rigid motion makes the volumes fit. Use the same cardiac phase, or a sequence, and check that both show the "
    "same part of the same patient."
)

RULES = (
    Rule(Unusable, "unusable-image", lambda *_: False, "{cause}"),
    Rule(
        Heartbeat,
        "reference-moved",
        lambda beat, evidence: beat.reference_drift_mm <= 0.3 * evidence.limit_mm,
        "The probe moved, or lost contact, during the reference loop. Record one heartbeat with the probe held still, "
        "or choose such frames.",
    ),
    Rule(
        VolumeFit,
        "nothing-in-common",
        lambda fit, _: fit.odds >= LEAST_ODDS or fit.similarity >= 0.2,
        f"The volumes show no structure in common. Check the probe's contact and the gain. {_BACK}",
    ),
    Rule(
        Mirror,
        "mirrored",
        lambda mirror, _: mirror.mirror_margin >= 0,
        "One volume fits the other better when mirrored. Check the axis directions in the files' headers.",
    ),
    Rule(
        Heartbeat,
        "phase-unclear",
        lambda beat, evidence: beat.phase_error_mm <= MOST_ERROR * evidence.limit_mm or evidence.fit.similarity < 0.5,
        "Another cardiac phase fits as well at another pose. Widen the view, or record a reference heartbeat in this "
        "view and with more frames.",
    ),
    Rule(
        VolumeFit,
        "deformed",
        lambda fit, evidence: fit.deformation_mm <= MOST_ERROR * evidence.limit_mm or fit.similarity < 0.5,
        "The anatomy has changed shape, so no rigid motion lines it up. Use the same cardiac phase, or a sequence.",
    ),
    Rule(
        VolumeFit,
        "clutter",
        lambda fit, _: not fit.may_be_clutter or fit.odds < LEAST_ODDS,  # then nothing fits, which is the next rule
        "What fits is haze or texture that stays with the probe, and it hides the anatomy. Improve the probe's "
        "contact, or lower the gain near the probe.",
    ),
    Rule(VolumeFit, "no-fit", lambda fit, _: fit.odds >= LEAST_ODDS, _NO_FIT),
    Rule(Votes, "few-matches", lambda votes, _: votes.inliers >= 3, _NO_FIT),
    Rule(
        VolumeFit,
        "little-overlap",
        lambda fit, _: fit.overlap >= 0.15,
        f"The volumes overlap by only {{overlap:.0%}}. {_BACK}",
    ),
    Rule(
        VolumeFit,
        "symmetric",
        lambda fit, _: fit.firmness >= LEAST_FIRMNESS,
        "What the volumes share could turn or slide and look the same. Bring more of the heart into view.",
    ),
    Rule(
        VolumeFit,
        "split",
        lambda fit, _: fit.copied <= 0.1 or fit.changed <= 0.24,
        "One part of the volumes fits and another contradicts it. Mask out whatever does not move with the heart.",
    ),
    Rule(
        PlaneFit,
        "plane-not-found",
        lambda fit, _: fit.odds >= LEAST_ODDS and fit.overlap >= LEAST_OVERLAP and fit.weakest_plane >= 0.5,
        "The 2D image fits nowhere near the probe's last pose, or shows too little. Turn the plane, or go back to 3D "
        "for a few beats.",
    ),
    Rule(
        Rivals,
        "ambiguous",
        lambda rivals, _: rivals.lead >= 0.05,
        f"Two different poses fit about equally well. {_BACK}",
    ),
    Rule(
        VolumeFit,
        "unsettled",
        lambda fit, _: fit.disagreement <= (1.1 if fit.overlap > 0.5 else 1.6),  # it grows beyond a small overlap
        "The fit changes with the volume that it starts from. Use the same cardiac phase, or a sequence.",
    ),
    Rule(
        Loop,
        "probe-moved",
        lambda loop, evidence: loop.stray_frames == 0 and loop.spread_mm <= MOST_ERROR * evidence.limit_mm,
        "The frames disagree about the motion. Record both loops with the probe held still, or choose such frames.",
    ),
    Rule(
        OffPhase,
        "waiting-for-phase",
        lambda frame, evidence: frame.swing_mm <= 0.5 * evidence.limit_mm,
        "Waiting for the reference's cardiac phase. Rest the probe for three beats in 3D, so that the heartbeat is "
        "learned, or give a whole heartbeat as reference.",
    ),
    Rule(
        CTFit,
        "outside-ct",
        lambda fit, _: fit.overlap >= 0.5,
        "The CT covers too little of the sector. Use a CT of the whole heart.",
    ),
    Rule(
        CTFit,
        "unlike-ct",
        lambda fit, _: fit.score >= fit.bars.score,
        "The ultrasound does not look like the CT in any pose tried. "
        "Check the patient, the spacing, that the CT shows the heart, and any esophagus or first placement.",
    ),
    Rule(
        Deformation,
        "wrong-scale",
        lambda found, _: abs(found.scale - 1) * found.support <= MOST_SCALE,
        "The ultrasound fits the CT best at {scale:.0%} of its size. Check the spacing of both. "
        "If it is right, give a loop of a whole heartbeat.",
    ),
    Rule(
        CTFit,
        "ambiguous-in-ct",
        lambda fit, _: fit.lead >= fit.bars.lead,
        "Another pose fits almost as well. Take a deeper or wider view, with more of the heart in it.",
    ),
    Rule(
        CTFit,
        "weak-view",
        lambda fit, _: fit.firmness >= fit.bars.firmness,
        "The view does not hold the pose firmly. Take one with more walls in it, at the CT's cardiac phase.",
    ),
    Rule(
        SecondPlane,
        "planes-disagree",
        lambda plane, evidence: plane.plane_score >= 0.7 * fit_of(evidence).bars.score,
        "One plane fits the CT where the other does not. Check that the headers give the angle between the planes.",
    ),
    Rule(
        Region,
        "probe-astray",
        lambda region, _: region.astray_mm <= 0,
        "The best pose puts the probe far from where it was sought. Check or give the esophagus or a first placement.",
    ),
    Rule(
        Stillness,
        "probe-moved-in-ct",
        lambda loop, evidence: (
            loop.wander_mm <= fit_of(evidence).bars.wander_mm
            and loop.drift_mm <= fit_of(evidence).bars.drift_mm
            and loop.worst_frame >= fit_of(evidence).bars.worst_frame
            and loop.recurrence >= fit_of(evidence).bars.recurrence
        ),
        "The frames of the loop do not share one pose. Record it with the probe held still, or choose fewer frames.",
    ),
    Rule(
        Phase,
        "phase-unknown",
        Phase.is_known,
        "The ultrasound may show another cardiac phase than the CT. Give a loop of a whole heartbeat or a gated CT, "
        "or state that both show the same phase (same_phase, --same-phase, or the check box in Slicer).",
    ),
    Rule(
        Contrast,
        "no-contrast",
        lambda contrast, _: contrast.enhanced >= LEAST_ENHANCED,
        "The CT has no contrast in this plane, so the cardiac phase cannot be found. Use a 3D volume, or give the "
        "frame that shows the CT's phase, and state that it does.",
    ),
    Rule(
        Deformation,
        "deformed-in-ct",
        lambda found, evidence: (
            found.deformation_gain <= fit_of(evidence).bars.deformation_gain and found.sure_stretch <= MOST_STRETCH
        ),
        "The ultrasound fits the CT clearly better when it is stretched or bent by {deformation_mm:.1f} mm. "
        "Check the spacing along each axis, and that both show the same cardiac phase.",
    ),
    Rule(
        OtherMethod,
        "network-disagrees",
        lambda other, evidence: other.network_gap_mm <= 0.5 * evidence.limit_mm,
        "The network's pose is {network_gap_mm:.1f} mm from the best fit. Use the default method.",
    ),
    Rule(
        VolumeFit,
        "faint-fit",
        lambda fit, evidence: (
            fit.odds > CLEAR_ODDS or fit.balance >= 0.25 or fit.widen(0) <= MOST_FAINT_ERROR * evidence.limit_mm
        ),
        "The anatomy is faint and fits only loosely. Use the same cardiac phase, or a sequence, and a clearer view.",
    ),
    Rule(
        VolumeFit,
        "mirror-unchecked",
        lambda fit, evidence: fit.odds > CLEAR_ODDS or any(isinstance(found, Mirror) for found in evidence.further),
        "The fit is too modest to rule out a mirror image. Bring more of the heart into view.",
    ),
)
