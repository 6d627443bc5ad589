"""A scorecard's folder: `claims.csv`, the page, Markdown, LaTeX and figures."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.data.dataset import Dataset
from lenet_bench.notices import counted
from lenet_bench.papers.tables.lecun1998 import STEP_SIZES
from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.document import Block, Bullets, Code, Page, Section, Table, render
from lenet_bench.reports.files import csv_bytes, publish
from lenet_bench.reports.provenance import provenance_table
from lenet_bench.reports.scorecard import figures, listings
from lenet_bench.reports.specimens import first_layers, training_images
from lenet_bench.reports.style import plain_number, plot_style
from lenet_bench.results.record import Record

_COLUMNS = ("label", "paper", "ours", "interval", "seeds", "verdict", "notes")
_NARROW = ("annotated", "figure", "ours", "interval", "seeds", "verdict")
_PRINTED, _WORKING = "lenet5-as-printed", "lenet5-mse"

_READING = (
    "Each published figure has a tolerance, after the ±, that was fixed beforehand: the paper's "
    "own, else the 95% binomial margin of its test set, else a tenth of a loss or a count.",
    "Our mean is reproduced if it lies within that, and else better or worse. It is "
    "not-comparable where the data differ, or there is no figure to compare with.",
    "The interval is Student's, over seeds, and leaves out the luck of the test set. One seed "
    'gives none. A "fixed" method draws nothing at random, so it is run once.',
    "What a source leaves open was guessed, or chosen on validation data, as the notes say.",
)


def write_scorecard(folder: Path, card: Scorecard, dataset: Dataset, command: str) -> None:
    table = card.table
    records = list({r.id: r for own in card.records.values() for r in own}.values())
    groups = listings.by_metric(card)
    claims = [listings.claims_table(card, group, _COLUMNS) for group in groups]
    inputs = {row.label: (dataset, row.recipe(table.dataset)) for row in table.rows}
    with plot_style():
        sections = [
            *(
                Section(_title(group, own), [*_pictures(card, group), replace(own, caption="")])
                for group, own in zip(groups, claims, strict=True)
            ),
            Section("The printed LeNet-5", list(_collapse(card))),
            Section("Mistakes and filters", list(_specimens(card, dataset))),
            Section("Data", list(training_images(inputs))),
            Section("Departures and guesses", [listings.departures_table(card)]),
            Section("How to read this", [Bullets(_READING)]),
            Section("Rerun", [Code(command), *([provenance_table(records)] if records else [])]),
        ]
    document = Page(
        name=table.name,
        title=table.description,
        answer=listings.answer(card),
        facts=f"{table.source}. {counted(len(records), 'run')} on {table.dataset}.",
        cautions=[*card.notes, *listings.cautions(card)],
        sections=[section for section in sections if section.blocks],
    )
    files = render(document) | {
        "claims.csv": csv_bytes(card.claims()),
        "runs.csv": csv_bytes(card.runs()),
        "table.tex": _latex(card, groups).encode(),
    }
    publish(folder, files)


def _title(group: list[Score], table: Table) -> str:
    places = {score.claim.where for score in group if score.claim.paper is not None}
    if not table.caption:
        return "Claims"
    return f"{table.caption} ({places.pop()})" if len(places) == 1 else table.caption


def _latex(card: Scorecard, groups: list[list[Score]]) -> str:
    """Narrow enough for a paper: one column names the claim and its notes."""
    tables = []
    for group in groups:
        table = listings.claims_table(card, group, _NARROW)
        # A caption is only a comment there, so the first heading says what is measured.
        heading = f"{table.caption or 'Claim'} [notes]"
        tables.append(replace(table, columns=[(heading, "text"), *table.columns[1:]]))
    return "\\par\\medskip\n".join(map(booktabs, [*tables, listings.departures_table(card)]))


def _pictures(card: Scorecard, group: list[Score]) -> Iterator[Block]:
    """The figures that belong above one table of claims."""
    if not any(score.n for score in group):
        return
    metrics = {score.claim.metric for score in group}
    if by_pass := [score for score in group if score.claim.epoch]:
        yield figures.error_by_pass(by_pass, card.records[by_pass[0].row.id])
        yield figures.error_by_size([s for s in card.scores if not s.claim.epoch], card)
    elif len(metrics) == 1 and len(group) > 3:
        yield figures.bars(group, metrics.pop().replace("_", "-").replace(".", ""))
    if rejected := [s for s in group if s.n and s.claim.metric.startswith("rejected_for_1")]:
        yield figures.rejection(rejected, card)


def _collapse(card: Scorecard) -> Iterator[Block]:
    """Why the printed recipe fails, from the step sizes that its runs logged."""
    runs = {row: own[0] for row in (_WORKING, _PRINTED) if (own := card.records.get(row))}
    if _PRINTED not in runs:
        return
    yield (
        "Each weight's step is η / (μ + h), where h is its curvature. The printed init, ±2.4/F, "
        "makes the weights so small that h starts near zero in the lower layers, and their steps "
        "at the ceiling η / μ. Curvature is estimated only once a pass, so the steps stay that "
        "large while the weights grow. If the units then saturate, h is zero everywhere, and even "
        "the smallest step of the next pass sits at the ceiling."
    )
    titles = ("Pass", "Smallest step", "Largest step", "Ceiling η / μ", "Test error, %")
    rows = [["The paper", "1", *map(plain_number, STEP_SIZES), "", ""]]
    for row, record in runs.items():
        rows += [[row, *_steps(point, record)] for point in record.curves[:2]]
    yield Table([("Recipe", "text"), *((title, "number") for title in titles)], rows)
    yield figures.step_sizes(runs)


def _steps(point: dict[str, float], record: Record) -> list[str]:
    steps = point["smallest_step"], point["largest_step"], point["lr"] / record.settings["mu"]
    rounded = (plain_number(float(f"{step:.2g}")) for step in steps)
    return [str(point["epoch"]), *rounded, listings.number(point["test_error"])]


def _specimens(card: Scorecard, dataset: Dataset) -> Iterator[Block]:
    row = card.table.pictured
    for record in card.records.get(row, [])[:1]:
        yield figures.mistakes(row, record, dataset.test.images)
        yield from first_layers({row: record}, "filters")
