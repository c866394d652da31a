"""For each rule, evidence that breaks that rule alone."""

from dataclasses import replace

import pytest

from usreg.trust import gate
from usreg.trust.ct import (
    IMAGE_BARS,
    VOLUME_BARS,
    Beat,
    Contrast,
    CTFit,
    Deformation,
    Phase,
    Region,
    SecondPlane,
    Stillness,
)
from usreg.trust.evidence import Evidence, Unusable
from usreg.trust.planes import PlaneFit
from usreg.trust.rules import RULES
from usreg.trust.volumes import (
    Heartbeat,
    Loop,
    Mapped,
    Mirror,
    OffPhase,
    OtherMethod,
    OtherView,
    Rivals,
    VolumeFit,
    Votes,
)

FIT = VolumeFit(
    overlap=0.8, similarity=0.9, similarity_before=0.1, spacing_mm=2.0, detail=0.2, fitting_patches=60, misfit=0.3,
    scatter=0.05, last_step=0.02, disagreement=0.05, deformation=0.0, clarity=0.8, balance=0.6, breadth=2.2,
    broad_pull=0.1, walls=0.62, contradiction=0.0, changed=0.0, copied=0.0,
)  # fmt: skip
PLANE_FIT = PlaneFit(
    overlap=0.8, similarity=0.88, similarity_before=0.8, spacing_mm=2.5, weakest_plane=0.88,
    detail=0.84, scatter=0.1, last_step=0.05, spread_mm=0.7, lag_mm=0.2, images=12,
)  # fmt: skip
CT_FIT = CTFit(0.9, 0.7, 0.1, VOLUME_BARS, score=0.6, near_rival=0.3, far_rival=0.2, scatter=0.05)
RIGID = Deformation(scale=1.0, stretch=0.02, deformation_mm=1.0, deformation_gain=0.02, bending_gain=0.02)
STILL = Stillness(wander_mm=2.0, drift_mm=0.5, worst_frame=0.7, recurrence=1.0)


def volumes(*further, **changes):
    return Evidence(replace(FIT, **changes), 3.0, further)


def in_ct(*further, **changes):
    return Evidence(replace(CT_FIT, **changes), 5.0, further)


def with_odds(odds, *further, **changes):
    low, high = (replace(FIT, **changes, detail=value).odds for value in (0, 1))
    return volumes(*further, **changes, detail=(odds - low) / (high - low))


BROKEN = {
    "unusable-image": Evidence(Unusable(0, 0, 0, "it is empty"), 3.0),
    "nothing-in-common": with_odds(-3, similarity=0.1),
    "mirrored": with_odds(3, Mirror(-1)),
    "no-fit": with_odds(0, Mirror(1)),
    "few-matches": volumes(Votes(2)),
    "little-overlap": volumes(overlap=0.1),
    "symmetric": volumes(balance=0.05),
    "split": volumes(copied=0.3, changed=0.4),
    "plane-not-found": Evidence(replace(PLANE_FIT, similarity=0.4, detail=0.3, scatter=0.4), 3.0),
    "ambiguous": volumes(Rivals(0.02)),
    "unsettled": volumes(disagreement=2),
    "clutter": volumes(overlap=0.99, breadth=0.4, broad_pull=0.2, detail=0.24),
    "reference-moved": volumes(Heartbeat(0, 1.0)),
    "phase-unclear": volumes(Heartbeat(2.5, 0)),
    "deformed": volumes(deformation=0.8),
    "probe-moved": volumes(Loop(5, 1, 0.1)),
    "waiting-for-phase": volumes(OffPhase(1.6)),
    "network-disagrees": volumes(OtherMethod(1.6)),
    "faint-fit": with_odds(4.5, Mirror(1), deformation=0.59, balance=0.2),
    "mirror-unchecked": with_odds(3),
    "outside-ct": in_ct(overlap=0.4),
    "unlike-ct": in_ct(score=0.15, near_rival=0.05, far_rival=0.05),
    "ambiguous-in-ct": in_ct(near_rival=0.56, far_rival=0.56, scatter=0.01),
    "weak-view": in_ct(scatter=0.4),
    "wrong-scale": in_ct(replace(RIGID, scale=1.1, deformation_gain=0.13)),
    "probe-moved-in-ct": in_ct(replace(STILL, drift_mm=8)),
    "phase-unknown": in_ct(replace(RIGID, bending_gain=0.1), Phase(False)),
    "deformed-in-ct": in_ct(replace(RIGID, deformation_gain=0.3)),
    "planes-disagree": in_ct(SecondPlane(plane_score=0.1, plane_gap_mm=1)),
    "no-contrast": in_ct(Contrast(0.01)),
    "probe-astray": in_ct(Region(1)),
}


def test_every_rule_has_its_own_code_and_a_case():
    assert sorted(rule.code for rule in RULES) == sorted(BROKEN)


@pytest.mark.parametrize("evidence", [volumes(Votes(50), Rivals(0.5)), with_odds(3, Mirror(1)), in_ct(Region(0))])
def test_good_evidence_is_trusted(evidence):
    verdict = gate.judge(evidence)
    assert (verdict.trusted, verdict.reason_code) == (True, "trusted")
    assert 0 < verdict.expected_error_mm < 0.5 * evidence.limit_mm


@pytest.mark.parametrize("code", BROKEN)
def test_a_broken_rule_is_named(code):
    verdict = gate.judge(BROKEN[code])
    assert (verdict.trusted, verdict.reason_code) == (False, code)
    assert verdict.expected_error_mm >= BROKEN[code].limit_mm
    assert "{" not in verdict.reason


@pytest.mark.parametrize(
    ("code", "evidence"),
    [
        ("trusted", in_ct(RIGID, Phase(False))),
        ("phase-unknown", in_ct(Phase(False))),
        ("phase-unknown", in_ct(RIGID, Phase(False), scatter=0.31)),
        ("phase-unknown", in_ct(RIGID, Phase(False), bars=IMAGE_BARS)),
        ("trusted", in_ct(RIGID, Phase(True), bars=IMAGE_BARS)),
        ("trusted", in_ct(RIGID, Phase(False), Beat(0.9, 0.5, 1.0), STILL, bars=IMAGE_BARS)),
        ("phase-unknown", in_ct(RIGID, Phase(False), Beat(0.1, 0.5, 1.0), bars=IMAGE_BARS)),
        ("phase-unknown", in_ct(RIGID, Phase(False), Beat(0.9, 0.0, 1.0), bars=IMAGE_BARS)),
        ("phase-unknown", in_ct(RIGID, Phase(False), Beat(0.9, 0.0, 1.0))),
        ("phase-unknown", in_ct(replace(RIGID, deformation_gain=0.12), Phase(False), Beat(0.9, 0.1, 1.0))),
        ("trusted", in_ct(replace(RIGID, deformation_gain=0.12), Phase(False), Beat(0.9, 0.5, 1.0))),
        ("probe-moved-in-ct", in_ct(replace(STILL, recurrence=0.3))),
        ("probe-moved-in-ct", in_ct(replace(STILL, wander_mm=6))),
        ("probe-moved-in-ct", in_ct(replace(STILL, worst_frame=0.1))),
        ("deformed-in-ct", in_ct(replace(RIGID, stretch=0.1, deformation_gain=0.13))),
        ("loose-fit", in_ct(Beat(0.9, 0.5, 3.5))),
        ("loose-fit", in_ct(replace(RIGID, deformation_mm=5, deformation_gain=0.13))),
    ],
)
def test_each_condition_of_the_rules_about_phase_shape_and_stillness_in_a_ct(code, evidence):
    assert gate.judge(evidence).reason_code == code


@pytest.mark.parametrize(("overlap", "code"), [(1.0, "clutter"), (0.8, "trusted")])
def test_blobs_with_no_walls_are_not_taken_for_a_probe_at_rest(overlap, code):
    assert gate.judge(volumes(overlap=overlap, walls=0.47)).reason_code == code


def test_the_uncertainty_of_a_view_counts_for_every_image_that_is_found_in_it():
    for evidence in volumes(), Evidence(PLANE_FIT, 3.0):
        alone, mapped = (gate.judge(evidence.adding(*view)) for view in ((), (Mapped(1.0, 1.0, 0, 0.02),)))
        assert alone.trusted and mapped.expected_error_mm == pytest.approx((alone.expected_error_mm**2 + 1) ** 0.5)
        assert gate.judge(evidence.adding(Mapped(2.5, 1.0, 0, 0.02))).reason_code == "loose-fit"
        assert gate.judge(evidence.adding(Mapped(0, 1.0, 125, 0.02))).reason_code == "loose-fit"
        assert gate.judge(evidence.adding(Mapped(0, 1.0, 125, 0.004))).trusted
        assert gate.judge(evidence.adding(OtherView(2.5))).reason_code == "loose-fit"


def test_a_plane_that_lies_off_the_probes_course_is_rejected():
    assert gate.judge(Evidence(replace(PLANE_FIT, lag_mm=2.0), 3.0)).reason_code == "loose-fit"


def test_errors_that_are_each_allowed_cannot_add_up_past_the_limit():
    parts = OffPhase(1.2), OtherMethod(1.2)
    assert all(gate.judge(volumes(part)).trusted for part in parts)
    assert gate.judge(volumes(*parts)).reason_code == "loose-fit"


@pytest.mark.parametrize(
    ("make", "name"), [*((volumes, name) for name in FIT.measures()), *((in_ct, name) for name in CT_FIT.measures())]
)
def test_a_measurement_that_failed_is_never_trusted(make, name):
    evidence = make(**{name: float("nan")})
    assert gate.judge(evidence).reason_code == "not-measured"
    assert name not in evidence.signs()
