"""An experiment's table, plot and raw scores."""

import csv
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from .scores import METHODS, Score

Groups = dict[str, list[Score]]
LABELS = {"nothing": "doing nothing", "thesis": "thesis's method", "default": "default method"}


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def table(groups: Groups) -> str:
    """Means over patients."""
    rows = []
    for name, scores in groups.items():
        correlations, errors = _by_method(scores, "ncc"), _by_method(scores, "error_mm")
        means = [*(f"{x:.3f}" for x in correlations.mean(1)), *(f"{x:.2f}" for x in errors.mean(1))]
        rows.append([name, str(errors.shape[1]), *means, _with_interval(errors[0] - errors[1])])
    header = ["", "Patients", "NCC before", "NCC, thesis", "NCC, default"]
    return markdown([*header, "Error before, mm", "Thesis, mm", "Default, mm", "Thesis's gain, mm (95%)"], rows)


def difference(groups: Groups) -> str:
    """Between two arms, patient by patient."""
    (first, a), (second, b) = ((name, _by_method(scores, "error_mm")[1]) for name, scores in groups.items())
    return f"Error of the thesis's method, {second} minus {first}: {_with_interval(b - a)} mm."


def plot(groups: Groups, title: str) -> bytes:
    """A PNG with a dot for each patient."""
    figure = Figure((11, 4), layout="constrained")
    figure.suptitle(title)
    for axes, (field, label) in zip(figure.subplots(1, 2), (("ncc", "NCC"), ("error_mm", "error, mm")), strict=True):
        for place, scores in enumerate(groups.values()):
            for n, values in enumerate(_by_method(scores, field)):
                x, name = place + (n - 1) * 0.25, None if place else LABELS[METHODS[n]]
                axes.scatter(x + np.linspace(-0.06, 0.06, len(values)), values, 12, f"C{n}", label=name)
                axes.hlines(values.mean(), x - 0.1, x + 0.1, "black")
        axes.set_xticks(range(len(groups)), list(groups))
        axes.set_ylabel(label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS))
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()


def as_csv(groups: Groups) -> str:
    rows = [(name, *score) for name, scores in groups.items() for score in scores]
    csv.writer(text := io.StringIO()).writerows([("arm", *Score._fields), *rows])
    return text.getvalue()


def _by_method(scores: list[Score], field: str) -> np.ndarray:
    """(methods, patients)"""
    return np.array([[getattr(score, field) for score in scores if score.method == method] for method in METHODS])


def _with_interval(values: np.ndarray) -> str:
    """The mean, and its 95% interval by Student's t."""
    mean = f"{values.mean():+.2f}"
    return f"{mean} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}" if len(values) > 1 else mean
