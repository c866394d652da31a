"""What report.html says of a batch."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from usreg.batch.outcome import STATUSES, Outcome
from usreg.batch.pairs import TASKS, column_of
from usreg.reports.study import Entry, Spread, is_study_page, write_study
from usreg.reports.track import origin

REPORT = "report.html"
_TITLES = {"register": "Registered pairs", "locate": "Ultrasound in CT", "track": "Tracked sequences"}
_FRAMES = {"frames": "Frames", "frame": "Frame shown", "us_frame": "Ultrasound frame", "ct_frame": "CT frame"}


def write_report(outcomes: list[Outcome], title: str, folder: Path) -> None:
    tasks = {_TITLES[task]: rows for task in TASKS if (rows := [o for o in outcomes if o.pair.task == task])}
    counts = {name: Counter(outcome.status for outcome in rows) for name, rows in tasks.items()}
    write_study(
        title,
        {name: {status: count[status] for status in STATUSES} for name, count in counts.items()},
        {name: spreads for name, rows in tasks.items() if (spreads := _spreads(rows))},
        [_entry(outcome) for outcome in sorted(outcomes, key=lambda outcome: STATUSES.index(outcome.status))],
        folder / REPORT,
    )


def set_aside_report(folder: Path) -> None:
    """An earlier run's page must not pass for that of the new results. Another file of that name is left alone."""
    with suppress(OSError):
        if is_study_page(folder / REPORT):
            (folder / REPORT).replace(folder / f"earlier-{REPORT}")


def _spreads(outcomes: list[Outcome]) -> list[Spread]:
    """A tracked row counts by the verdict on the frame that stands for it."""
    before, trusted = Spread("Landmarks, before", "before"), Spread("Landmarks, trusted", "trusted")
    rejected, expected = Spread("Landmarks, not trusted", "not trusted"), Spread("Expected error, trusted", "trusted")
    for outcome in outcomes:
        line, result, errors = outcome.pair.line, outcome.result, outcome.landmark_errors
        if result and errors:
            before.mm[line] = errors["landmark_error_before_mm"]
            (trusted if result.trusted else rejected).mm[line] = errors["landmark_error_mm"]
        if result and result.trusted:
            expected.mm[line] = result.expected_error_mm
    return [spread for spread in (before, trusted, rejected, expected) if spread.mm]


def _entry(outcome: Outcome) -> Entry:
    pair, result, errors = outcome.pair, outcome.result, outcome.landmark_errors
    facts = [(heading, text) for heading, text in pair.written if text and column_of(heading) in pair.used]
    if errors:
        mean, most, before = (errors[f"landmark_error{kind}_mm"] for kind in ("", "_max", "_before"))
        figures = f"{mean:.1f} mm, from {before:.1f} mm. The worst of {errors['landmarks']} is {most:.1f} mm off"
        facts.insert(0, ("Landmark error", figures))
    if result:
        if result.trusted:
            facts.insert(0, ("Expected error", f"up to {result.expected_error_mm:.1f} mm"))
        facts += [(label, str(outcome.frames[name])) for name, label in _FRAMES.items() if name in outcome.frames]
        facts += [("Written", name) for name in outcome.files]
        facts += [(name.capitalize(), text) for name, text in origin(result).items()]
    if outcome.no_picture:
        facts.append(("No picture", outcome.no_picture))
    return Entry(pair.line, outcome.status, outcome.reason, pair.own, facts, outcome.pictures)
