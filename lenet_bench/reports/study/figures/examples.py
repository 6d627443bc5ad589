"""What the errors are: confusions, error against rejection, and the images that variants miss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from lenet_bench.analysis.rejection import rejection_curve
from lenet_bench.notices import counted
from lenet_bench.reports.document import Picture
from lenet_bench.reports.specimens import Strip, as_tiles, class_names, mistake_note, sheet
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.style import INK, chart, fold, new_figure, picture, shorten
from lenet_bench.results.record import Record

_REJECTED = np.linspace(0, 30, 61)
_MOST_CLASSES_NAMED = 26
_MOST_CLASSES_COUNTED = 12
_ACROSS = 10
_MOST_SEEDS = 20


@dataclass(frozen=True, eq=False)
class _Answers:
    """One variant's answers on the test set."""

    labels: NDArray
    guesses: NDArray
    """Seeds by examples; −1 where a run had no answer."""
    errors: NDArray
    """The mean error at each of `_REJECTED`."""
    classes: tuple[str, ...]

    def usual_mistake(self, example: int) -> int:
        guesses = self.guesses[:, example]
        return int(np.bincount(guesses[guesses != self.labels[example]] + 1).argmax()) - 1


def examples(context: FigureContext) -> Iterator[Picture]:
    findings = context.findings
    pair = _pair(findings)
    runs = findings.tables.runs.query("status != 'failed'")
    runs = runs[runs["fold"].eq(runs.groupby("variant")["fold"].transform("min"))]
    ids = runs.groupby("variant")["run_id"].agg(list)
    answers = {
        label: _answers([findings.records[run] for run in ids[label][:_MOST_SEEDS]])
        for label in {*pair, *context.coloured}
    }
    seeds = f"the first {_MOST_SEEDS} seeds" if len(findings.plan.seeds) > _MOST_SEEDS else "seeds"
    seeds += " on the first fold" * findings.plan.cross_validates
    yield from _confusions(context, {label: answers[label] for label in pair}, seeds)
    yield _rejection(context, answers, seeds)
    tested = {findings.variants[label].test_fingerprint for label in pair}
    if len(tested) == 1 and (dataset := context.datasets.get(pair[0])):
        yield from _disagreements(
            context, {label: answers[label] for label in pair}, dataset.test.images
        )


def _pair(findings: Findings) -> tuple[str, ...]:
    """The two variants whose mistakes are shown, or the best one if nothing was compared.

    They are the two ends of a ladder or attribution, or else the comparison with the lowest p.
    """

    def interest(row: Any) -> tuple:
        labels = row.baseline, row.variant
        alike = len({findings.variants[label].fingerprint for label in labels}) == 1
        sound = not any(
            findings.summary[x].diverged + findings.summary[x].at_chance for x in labels
        )
        return alike, sound, -np.nan_to_num(row.p, nan=1), np.nan_to_num(abs(row.difference))

    for table in (findings.tables.totals, findings.tables.comparisons):
        if rows := [r for r in table.itertuples() if r.n and r.verdict != "identical"]:
            row = max(rows, key=interest)
            return row.baseline, row.variant
    return (findings.ranking[0],)


def _answers(records: list[Record]) -> _Answers:
    guesses, errors = [], []
    for record in records:
        arrays = record.arrays("test_predictions", "test_scores", "test_labels")
        guesses.append(arrays["test_predictions"])
        refused, wrong = rejection_curve(arrays["test_scores"], arrays["test_labels"])
        errors.append(wrong[np.searchsorted(refused, _REJECTED + 1e-9) - 1])
    return _Answers(
        arrays["test_labels"], np.stack(guesses), np.mean(errors, 0), records[0].classes
    )


def _confusions(
    context: FigureContext, answers: Mapping[str, _Answers], seeds: str
) -> Iterator[Picture]:
    matrices = {}
    for label, own in answers.items():
        size = len(own.classes)
        wrong = (own.guesses != own.labels) & (own.guesses >= 0)
        pairs = (own.labels.astype(np.int64) * size + own.guesses)[wrong]
        counts = np.bincount(pairs, minlength=size * size).reshape(size, size)
        matrices[label] = counts / len(own.guesses)
    most = max(matrix.max() for matrix in matrices.values())
    if not most:
        return
    names, keys = zip(*(class_names(own.classes) for own in answers.values()), strict=True)
    figure = new_figure(2.9 if len(answers) > 1 else 3.6)
    panels = figure.subplots(1, len(answers), squeeze=False).flat
    for axes, (label, matrix), classes in zip(panels, matrices.items(), names, strict=True):
        _matrix(axes, matrix, most, classes)
        axes.set(title=fold(context.names[label], 32, 2), aspect="auto" if len(answers) > 1 else 1)
    caption = (
        f"Confusion matrices: the mistakes of a run on the test set, as a mean over {seeds}. Right "
        f"answers, on the diagonal, are left out. The darkest cell stands for {most:,.1f} images."
    )
    if context.findings.plan.design == "ladder":
        caption += " Each step includes all the steps before it."
    yield picture(figure, "confusion", caption + "".join(dict.fromkeys(keys)))


def _matrix(axes: Axes, counts: NDArray, most: float, names: list[str]) -> None:
    shades = colormaps["Blues"](counts / most)[..., :3]
    shades[np.diag_indices(len(counts))] = 0.88
    axes.imshow(shades, interpolation="none")
    step = ceil(len(names) / _MOST_CLASSES_NAMED)
    places = range(0, len(names), step)
    axes.set_xticks(places, names[::step], rotation=90 if max(map(len, names)) > 2 else 0)
    axes.set_yticks(places, names[::step])
    axes.tick_params(length=0, labelsize=min(7.5, 130 / len(places)))
    axes.set(xlabel="Answer", ylabel="True class", frame_on=False)
    if len(names) <= _MOST_CLASSES_COUNTED:
        for i, j in np.argwhere(counts >= 0.5):
            colour = "white" if counts[i, j] > 0.55 * most else INK
            count = str(int(counts[i, j] + 0.5))
            axes.text(j, i, count, size=6.5, c=colour, ha="center", va="center")


def _rejection(context: FigureContext, answers: Mapping[str, _Answers], seeds: str) -> Picture:
    # A variant that learned nothing would flatten the others.
    summary = context.findings.summary
    sound = [
        x for x in context.coloured if not summary[x].diverged + summary[x].at_chance
    ] or context.coloured
    figure, (axes,) = chart(2.5)
    for label in sound:
        axes.plot(
            _REJECTED, answers[label].errors, markevery=10, clip_on=False, **context.look(label)
        )
    axes.set(xlabel="Test images refused (%)", ylabel="Error on the rest (%)")
    axes.set(xlim=(0, _REJECTED[-1]), ylim=(0, None))
    context.legend(figure, sound)
    caption = (
        f"Error against rejection, as a mean over {seeds}. An image is refused when the gap "
        "between its top two scores is small."
    )
    caption += context.selection_note(context.coloured)
    if sound != context.coloured:
        caption += " Variants with seeds that failed to learn are left out."
    return picture(figure, "rejection", caption)


def _disagreements(
    context: FigureContext, answers: Mapping[str, _Answers], images: NDArray
) -> Iterator[Picture]:
    """The images that one variant gets right and the other wrong; for one alone, its worst."""
    names, key = class_names(next(iter(answers.values())).classes)
    wrong = {label: (own.guesses != own.labels).mean(axis=0) for label, own in answers.items()}
    strips = []
    for label, own in answers.items():
        others = sum(rate for other, rate in wrong.items() if other != label)
        mostly = np.flatnonzero((wrong[label] > 0.5) & (others <= 0.5))
        shown = mostly[np.argsort((others - wrong[label])[mostly], kind="stable")][:_ACROSS]
        missed = "missed only" if len(answers) > 1 else "missed"
        title = f"{counted(len(mostly), 'image')} {missed} by {shorten(context.names[label], 50)}"
        notes = [mistake_note(names, own.labels[i], own.usual_mistake(i)) for i in shown]
        if notes:
            strips.append(Strip(title, as_tiles(images[shown]), notes))
    if not strips:
        return
    pair = " and ".join(map(quoted, answers))
    subject = f"on which {pair} disagree most" if len(answers) > 1 else "that are most often missed"
    caption = (
        f"The test images {subject}. An image is missed if most seeds get it wrong. "
        "“4→9” is a 4 that is usually taken for a 9."
    )
    yield picture(sheet(strips, _ACROSS), "disagreements", caption + key)
