"""What the errors are: confusions, error against rejection, and the images in dispute."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from lenet_bench.analysis.rejection import rejection_curve
from lenet_bench.notices import counted
from lenet_bench.reports.document import Picture
from lenet_bench.reports.specimens import Strip, as_tiles, mistaken, sheet
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.style import INK, LINE, chart, fold, new_figure, picture, shorten
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Variant

TestImages = Callable[[Variant], NDArray | None]

_REJECTED = np.linspace(0, 30, 61)
_MOST_CLASSES_NAMED = 26
_MOST_CLASSES_COUNTED = 12
_ACROSS = 10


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


def examples(cast: Cast, records: Mapping[str, Record], images: TestImages) -> Iterator[Picture]:
    findings = cast.findings
    pair = _pair(findings)
    runs = findings.tables.runs.query("status != 'failed'")
    answers = {
        label: _answers([records[run] for run in runs.loc[runs["variant"] == label, "run_id"]])
        for label in {*pair, *cast.leads}
    }
    yield from _confusions(cast, {label: answers[label] for label in pair})
    yield _rejection(cast, answers)
    variants = [findings.variants[label] for label in pair]
    if len({variant.fingerprint for variant in variants}) == 1:
        yield from _disputes(cast, {label: answers[label] for label in pair}, images(variants[0]))


def _pair(findings: Findings) -> tuple[str, ...]:
    """The two variants to look at closely: a total's ends, else the clearest sound comparison."""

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
        arrays = record.arrays()
        guesses.append(arrays["test_predictions"])
        refused, wrong = rejection_curve(arrays["test_scores"], arrays["test_labels"])
        errors.append(wrong[np.searchsorted(refused, _REJECTED + 1e-9) - 1])
    return _Answers(
        arrays["test_labels"], np.stack(guesses), np.mean(errors, 0), records[0].classes
    )


def _confusions(cast: Cast, answers: Mapping[str, _Answers]) -> Iterator[Picture]:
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
    titles = [fold(cast.names[label], 32, 2) for label in answers]
    longest = min(max(len(name) for own in answers.values() for name in own.classes), 10)
    figure = new_figure(3.05 + LINE * max(t.count("\n") for t in titles) + 0.04 * longest)
    panels = figure.subplots(1, len(answers), squeeze=False)[0]
    for axes, title, (label, matrix) in zip(panels, titles, matrices.items(), strict=True):
        shades = np.ma.masked_where(np.eye(len(matrix), dtype=bool), matrix)
        axes.set_facecolor("#dfe2e6")
        image = axes.imshow(shades, cmap="Blues", vmin=0, vmax=most, interpolation="none")
        axes.set(title=title, xlabel="Answer", ylabel="True class" * (axes is panels[0]))
        _label_classes(axes, answers[label].classes)
        if len(matrix) <= _MOST_CLASSES_COUNTED:
            for (i, j), count in np.ndenumerate(matrix):
                if count >= 0.5:
                    look = {"size": 6.5, "color": "white" if count > 0.55 * most else INK}
                    axes.text(j, i, f"{int(count + 0.5)}", look, ha="center", va="center")
    if max(map(len, matrices.values())) > _MOST_CLASSES_COUNTED:
        figure.colorbar(image, ax=panels, shrink=0.6)
    caption = "Confusion matrices: the mistakes of a run on the test set, as a mean over seeds."
    caption += " Right answers, on the diagonal, are left out."
    caption += " A rung has all the steps before it too." * (cast.findings.plan.design == "ladder")
    yield picture(figure, "confusion", caption)


def _label_classes(axes: Axes, classes: tuple[str, ...]) -> None:
    if len(classes) <= _MOST_CLASSES_NAMED:
        names = [shorten(name, 10) for name in classes]
        size = min(7.5, 130 / len(classes))
        axes.set_xticks(
            range(len(names)), names, size=size, rotation=90 * (max(map(len, names)) > 2)
        )
        axes.set_yticks(range(len(names)), names, size=size)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _rejection(cast: Cast, answers: Mapping[str, _Answers]) -> Picture:
    # A variant that learned nothing would flatten the others.
    summary = cast.findings.summary
    sound = [x for x in cast.leads if not summary[x].diverged + summary[x].at_chance] or cast.leads
    figure, (axes,) = chart(2.5)
    for label in sound:
        axes.plot(_REJECTED, answers[label].errors, markevery=10, clip_on=False, **cast.look(label))
    axes.set(xlabel="Test images refused (%)", ylabel="Error on the rest (%)")
    axes.set(xlim=(0, _REJECTED[-1]), ylim=(0, None))
    cast.legend(figure, sound)
    caption = (
        "Error against rejection, as a mean over seeds. An image is refused when the gap between "
        "its top two scores is small."
    )
    caption += cast.selection(cast.leads)
    caption += " Variants with seeds that failed to learn are left out." * (sound != cast.leads)
    return picture(figure, "rejection", caption)


def _disputes(
    cast: Cast, answers: Mapping[str, _Answers], images: NDArray | None
) -> Iterator[Picture]:
    """The images that one variant gets right and the other wrong; for one alone, its worst."""
    if images is None:
        return
    wrong = {label: (own.guesses != own.labels).mean(axis=0) for label, own in answers.items()}
    strips = []
    for label, own in answers.items():
        others = sum(rate for other, rate in wrong.items() if other != label)
        mostly = np.flatnonzero((wrong[label] > 0.5) & (others <= 0.5))
        shown = mostly[np.argsort((others - wrong[label])[mostly], kind="stable")][:_ACROSS]
        title = f"{counted(len(mostly), 'image')} missed {'only ' * (len(answers) > 1)}by "
        title += shorten(cast.names[label], 50)
        notes = [mistaken(own.classes, own.labels[i], own.usual_mistake(i)) for i in shown]
        if notes:
            strips.append(Strip(title, as_tiles(images[shown]), notes))
    if not strips:
        return
    names = " and ".join(map(quoted, answers))
    subject = (
        f"on which {names} disagree most" if len(answers) > 1 else "that are most often missed"
    )
    caption = (
        f"The test images {subject}. An image is missed if most seeds get it wrong. "
        "“4→9” is a 4 that is usually taken for a 9."
    )
    yield picture(sheet(strips, _ACROSS), "disagreements", caption)
