"""A study as one HTML page, which runs no script and loads nothing. It is built as a tree, so text stays text."""

from base64 import b64encode
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import numpy as np
from PIL.Image import Image

from usreg.files.atomic import atomic_write
from usreg.reports.drawing import AMBER, FAINT, PAPER, TEXT

_START = b"<!DOCTYPE html>\n<!-- written by usreg batch -->\n"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TICKS_MM = (0.1, 0.3, 1, 3, 10, 30, 100)
_STYLE = f"""
:root {{ color-scheme: dark; --rule: #333843; --faint: {FAINT}; print-color-adjust: exact; }}
body {{ background: {PAPER}; color: {TEXT}; font: 15px/1.45 system-ui, sans-serif; max-width: 80em; margin: auto;
  padding: 1em 1.5em; }}
h1, h3, p, dd {{ overflow-wrap: anywhere; }}
h2 {{ margin-top: 1.8em; }}
.failed {{ color: #ff7b72; }} .not-trusted {{ color: {AMBER}; }} .trusted {{ color: #56d364; }}
.before, .note, dt, thead, small {{ color: var(--faint); }}
.wide {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .3em .8em; border-bottom: 1px solid var(--rule); text-align: right; font-weight: normal;
  white-space: nowrap; }}
th:first-child {{ text-align: left; padding-left: 0; }} th[colspan] {{ font-weight: bold; padding-top: 1em; }}
svg {{ display: block; width: 34em; height: 1.6em; }} svg a {{ color: inherit; }}
circle, text {{ fill: currentColor; }} circle {{ opacity: .65; }} line {{ stroke: var(--rule); }}
article {{ border-top: 1px solid var(--rule); padding: 1em 0; display: flex; flex-wrap: wrap; gap: 0 1.5em;
  break-inside: avoid; }}
article > div {{ flex: 2 1 22em; min-width: 0; }} article > div + div {{ flex: 3 1 30em; }}
h3 {{ margin: 0; }} h3 span {{ margin-right: .6em; }} small {{ font-weight: normal; }}
dl {{ display: grid; grid-template-columns: 10em 1fr; gap: .1em .8em; font-size: 14px; }} dd {{ margin: 0; }}
img {{ width: 100%; }}
"""


@dataclass(frozen=True)
class Spread:
    """Errors of one kind, by their lines in the list."""

    label: str
    status: str
    mm: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One row of the list. `own` and `facts` are labels with their texts."""

    line: int
    status: str
    reason: str
    own: list[tuple[str, str]]
    facts: list[tuple[str, str]]
    pictures: list[str]


def as_data_url(picture: Image) -> str:
    picture.convert("RGB").save(data := BytesIO(), "JPEG", quality=80, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(data.getvalue()).decode()}"


def is_study_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def write_study(
    title: str, counts: dict[str, dict[str, int]], spreads: dict[str, list[Spread]], entries: list[Entry], path: Path
) -> None:
    """`counts` and `spreads` are by kind of row."""
    head = (
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        _tag("meta", name="viewport", content="width=device-width"),
        _tag("title", title),
        _tag("style", _STYLE),
    )
    body = (
        _tag("h1", title),
        _tag("p", "Made by usreg, which is research software and not a medical device.", class_="note"),
        _counts(counts),
        *(_errors(spreads) if spreads else ()),
        _tag("h2", "Rows, with the failed and rejected first"),
        *map(_article, entries),
    )
    page = tostring(_tag("html", _tag("head", *head), _tag("body", *body), lang="en"), "unicode", "html")
    with atomic_write(path) as scratch:
        scratch.write_bytes(_START + page.encode(errors="replace"))


def _tag(tag: str, *content: Element | str, **attributes: object) -> Element:
    """Text comes before the child elements."""
    element = Element(tag, {name.strip("_").replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element


def _class(status: str) -> str:
    return status.replace(" ", "-")


def _table(name: str, headings: list[Element | str], rows: list[Element]) -> Element:
    head = _tag("thead", _tag("tr", *(_tag("th", heading) for heading in headings)))
    return _tag("div", _tag("table", head, _tag("tbody", *rows), id=name), class_="wide")


def _counts(counts: dict[str, dict[str, int]]) -> Element:
    statuses = list(next(iter(counts.values())))
    if len(counts) > 1:
        counts = counts | {"All": {status: sum(count[status] for count in counts.values()) for status in statuses}}
    rows = []
    for name, count in counts.items():
        cells = (_tag("td", str(n), class_=_class(status) if n else "note") for status, n in count.items())
        rows.append(_tag("tr", _tag("th", name), _tag("td", str(sum(count.values()))), *cells))
    return _table("counts", ["", "Rows", *map(str.capitalize, statuses)], rows)


def _errors(spreads: dict[str, list[Spread]]) -> tuple[Element, ...]:
    axis = _tag("svg", *(_tag("text", f"{mm:g}", x=_along(mm), y="75%", text_anchor="middle") for mm in _TICKS_MM))
    headings: list[Element | str] = ["", "Rows", "Median", "90th percentile", "Largest", axis]
    rows = []
    for name, group in spreads.items():
        rows += [_tag("tr", _tag("th", name, colspan=len(headings))), *map(_spread, group)]
    note = (
        "Each dot is a link to one row. Its landmark error is the mean distance between its pairs of landmarks. "
        "The expected error is usreg's own estimate."
    )
    return _tag("h2", "Errors in mm"), _tag("p", note, class_="note"), _table("errors", headings, rows)


def _spread(spread: Spread) -> Element:
    grid = [_tag("line", x1=_along(mm), x2=_along(mm), y1=0, y2="100%") for mm in _TICKS_MM]
    dots = [
        _tag(
            "a",
            _tag("circle", _tag("title", f"Line {n}: {mm:.1f} mm"), cx=_along(mm), cy="50%", r=5),
            href=f"#line-{n}",
        )
        for n, mm in spread.mm.items()
    ]
    figures = [str(len(dots)), *(f"{mm:.2f}" for mm in np.percentile(list(spread.mm.values()), (50, 90, 100)))]
    strip = _tag("td", _tag("svg", *grid, *dots), class_=_class(spread.status))
    return _tag("tr", _tag("th", spread.label), *(_tag("td", figure) for figure in figures), strip)


def _along(mm: float) -> str:
    """On a logarithmic axis. What is beyond the ticks by more than a factor of two lies at the ends."""
    ends = np.log([_TICKS_MM[0] / 2, _TICKS_MM[-1] * 2])
    return f"{np.interp(np.log(max(mm, 1e-9)), ends, (2, 98)):.1f}%"


def _article(entry: Entry) -> Element:
    status = _tag("span", entry.status.capitalize(), class_=_class(entry.status))
    facts = (_tag(*cell) for fact in (*entry.own, *entry.facts) for cell in zip(("dt", "dd"), fact, strict=True))
    name = _tag("span", entry.own[0][1]) if entry.own else ""
    heading = _tag("h3", status, name, _tag("small", f"line {entry.line}"))
    pictures = (_tag("img", src=url, alt=f"The result of line {entry.line}") for url in entry.pictures)
    text = _tag("div", heading, _tag("p", entry.reason), _tag("dl", *facts))
    return _tag("article", text, _tag("div", *pictures), id=f"line-{entry.line}")
