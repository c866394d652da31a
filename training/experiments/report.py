"""An experiment's table, plot and raw scores."""

import csv
import io

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..tables import markdown
from .scores import METHODS, Score

Groups = dict[str, list[Score]]
History = list[dict[str, float]]
"""The validations of one run."""
LABELS = {"nothing": "doing nothing", "thesis": "thesis's method", "default": "default method"}


def table(groups: Groups) -> str:
    """Means over seeds and patients."""
    rows = []
    for name, scores in groups.items():
        correlations, errors = _by_method(scores, "ncc"), _by_method(scores, "error_mm")
        means = [*(f"{x:.3f}" for x in correlations.mean((1, 2))), *(f"{x:.2f}" for x in errors.mean((1, 2)))]
        gain, seeds = _with_interval((errors[0] - errors[1]).mean(0)), errors[1].mean(1)
        rows.append([name, str(errors.shape[2]), *means, gain, ", ".join(f"{x:.2f}" for x in seeds)])
    header = ["", "Patients", "NCC before", "NCC, thesis", "NCC, default", "Error before, mm", "Thesis, mm"]
    return markdown([*header, "Default, mm", "Thesis's gain, mm (95%)", "Thesis by seed, mm"], rows)


def difference(groups: Groups) -> str:
    """Between two arms. One interval holds the luck of the patients, and the other that of training."""
    (first, a), (second, b) = ((name, _by_method(scores, "error_mm")[1]) for name, scores in groups.items())
    text = f"Error of the thesis's method, {second} minus {first}: {_with_interval((b - a).mean(0))} mm over patients"
    return f"{text}, and {_with_interval((b - a).mean(1))} mm over seeds." if len(a) > 1 else f"{text}."


def progress(curves: dict[str, list[History]]) -> str:
    """Whether training had levelled off."""
    steps = [validation["step"] for validation in next(iter(curves.values()))[0]]
    rows = [[name, *(f"{x:.2f}" for x in _errors(histories).mean(0))] for name, histories in curves.items()]
    return markdown(["Held-out error in mm, at step", *map(str, steps)], rows).rstrip()


def plot(groups: Groups, curves: dict[str, list[History]], title: str) -> bytes:
    """A PNG with a dot for each patient, and a curve for each run."""
    figure = Figure((15, 4), layout="constrained")
    figure.suptitle(title)
    *panels, learning = figure.subplots(1, 3)
    for n, (arm, histories) in enumerate(curves.items(), len(METHODS)):
        steps, errors = [validation["step"] for validation in histories[0]], _errors(histories)
        learning.plot(steps, errors.T, f"C{n}", alpha=0.25)
        learning.plot(steps, errors.mean(0), f"C{n}", linewidth=2.5, label=arm)
    learning.set(xlabel="step", ylabel="held-out error, mm", ylim=0)
    learning.legend()
    for axes, (field, label) in zip(panels, (("ncc", "NCC"), ("error_mm", "error, mm")), strict=True):
        for place, scores in enumerate(groups.values()):
            for n, values in enumerate(_by_method(scores, field).mean(1)):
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
    """(methods, seeds, patients)"""
    values = [[getattr(score, field) for score in scores if score.method == method] for method in METHODS]
    return np.reshape(values, (len(METHODS), len({score.seed for score in scores}), -1))


def _errors(histories: list[History]) -> np.ndarray:
    """(runs, validations)"""
    return np.array([[validation["error_mm"] for validation in history] for history in histories])


def _with_interval(values: np.ndarray) -> str:
    """The mean, and its 95% interval by Student's t."""
    mean = f"{values.mean():+.2f}"
    return f"{mean} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}" if len(values) > 1 else mean
