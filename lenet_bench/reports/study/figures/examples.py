"""What the errors are: confusions, error against rejection, and the images in dispute."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from lenet_bench.analysis.rejection import rejection_curve
from lenet_bench.reports.document import Picture
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.study.findings import Findings, quoted
from lenet_bench.reports.style import INK, LINE, WIDTH, fold, new_figure, picture, shorten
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
                    colour = "white" if count > 0.55 * most else INK
                    axes.text(
                        j,
                        i,
                        f"{int(count + 0.5)}",
                        ha="center",
                        va="center",
                        size=6.5,
                        color=colour,
                    )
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
    figure = new_figure(2.5)
    axes = figure.subplots()
    for label in sound:
        axes.plot(_REJECTED, answers[label].errors, markevery=10, clip_on=False, **cast.look(label))
    axes.set(xlabel="Test images refused (%)", ylabel="Error on the rest (%)")
    axes.set(xlim=(0, _REJECTED[-1]), ylim=(0, None))
    axes.grid()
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
    for label, own in wrong.items():
        others = [rate for other, rate in wrong.items() if other != label]
        excess = own - sum(others)
        mostly = np.flatnonzero((own > 0.5) & (sum(others) <= 0.5))
        if len(mostly):
            strips.append((label, mostly[np.argsort(-excess[mostly], kind="stable")]))
    if not strips:
        return
    figure = new_figure(len(strips) * (WIDTH / _ACROSS + 0.5))
    for axes, (label, chosen) in zip(
        figure.subplots(len(strips), squeeze=False)[:, 0], strips, strict=True
    ):
        only = "only " * (len(answers) > 1)
        count = f"{len(chosen):,} image{'s' * (len(chosen) > 1)}"
        axes.set_title(f"{count} missed {only}by {shorten(cast.names[label], 50)}")
        _strip(axes, images, chosen[:_ACROSS], answers[label])
    names = " and ".join(map(quoted, answers))
    subject = (
        f"on which {names} disagree most" if len(answers) > 1 else "that are most often missed"
    )
    caption = (
        f"The test images {subject}. An image is missed if most seeds get it wrong. "
        "“4 as 9” is a 4 that is usually taken for a 9."
    )
    yield picture(figure, "disagreements", caption)


def _strip(axes: Axes, images: NDArray, chosen: NDArray, answers: _Answers) -> None:
    for place, example in enumerate(chosen):
        pixels = np.moveaxis(images[example], 0, -1).squeeze()
        extent = (place + 0.09, place + 0.91, 0.04, 0.86)
        axes.imshow(pixels, cmap="gray_r", vmin=0, vmax=255, extent=extent, interpolation="none")
        guesses = answers.guesses[:, example]
        usual = np.bincount(guesses[guesses != answers.labels[example]] + 1).argmax() - 1
        truth = shorten(answers.classes[answers.labels[example]], 9)
        guess = shorten(answers.classes[usual], 6) if usual >= 0 else "?"
        short = len(truth + guess) <= 4
        text = f"{truth} as {guess}" if short else f"{truth}\nas {guess}"
        axes.text(
            place + 0.5, -0.04, text, ha="center", va="top", size=8 if short else 6, color=INK
        )
    axes.set(xlim=(0, _ACROSS), ylim=(-0.4, 0.92))
    axes.set_axis_off()
