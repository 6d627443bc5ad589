"""A scorecard's folder: `claims.csv`, the page, Markdown, LaTeX and figures."""

from collections.abc import Iterator
from dataclasses import replace

from lenet_bench.analysis.scorecard import Score, Scorecard
from lenet_bench.data.dataset import Dataset
from lenet_bench.notices import counted
from lenet_bench.papers.tables.lecun1998 import STEP_SIZES
from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.document import Block, Bullets, Code, Files, Page, Section, Table, render
from lenet_bench.reports.files import csv_bytes
from lenet_bench.reports.provenance import provenance_table
from lenet_bench.reports.scorecard import figures, listings
from lenet_bench.reports.specimens import first_layers, training_images
from lenet_bench.reports.style import plain_number, plot_style
from lenet_bench.results.record import Record

_COLUMNS = ("label", "paper", "ours", "interval", "seeds", "verdict", "notes")
_PRINTED, _WORKING = "lenet5-as-printed", "lenet5-mse"

_READING = (
    "Each published figure has a tolerance, after the ±, that was fixed beforehand: the paper's "
    "own, else the 95% binomial margin of its test set, else a tenth of a loss or a count.",
    "Our mean is reproduced if it lies within that. Else it is better or worse if our interval "
    "excludes the paper's figure, and inconclusive if it does not. It is not-comparable where the "
    "data or the counting differ, or there is no figure to compare with.",
    "The headline counts each published figure once, however many rows are held to it.",
    "The interval is Student's, over seeds, and leaves out the luck of the test set. One seed "
    'gives none. A "fixed" method draws nothing at random, so it is run once.',
    "What a source leaves open was guessed, or chosen on validation data, as the notes say.",
)


def scorecard_files(card: Scorecard, dataset: Dataset, command: str) -> dict[str, bytes]:
    table = card.table
    records = list({r.id: r for own in card.records.values() for r in own}.values())
    groups = listings.by_metric(card)
    papers = {f"table-{_stem(group)}.tex": listings.paper_table(group) for group in groups}
    latex = {name: booktabs(own) for name, own in papers.items()}
    latex["departures.tex"] = booktabs(listings.departures_table(card))
    latex["table.tex"] = "".join(latex.values())
    inputs = {row.label: (dataset, row.recipe(table.dataset)) for row in table.rows}
    departures = Files("For a paper, these alone, and with all the tables:", list(latex)[-2:])
    rerun: list[Block] = [Code(command), Files("Every run:", ["runs.csv"])]
    with plot_style():
        sections = [
            *(_claims(card, group, file) for group, file in zip(groups, papers, strict=True)),
            Section("The printed LeNet-5", list(_collapse(card))),
            Section("Mistakes and filters", list(_specimens(card, dataset))),
            Section("Data", list(training_images(inputs))),
            Section("Misses, departures and guesses", [departures, *listings.row_notes(card)]),
            Section("How to read this", [Bullets(_READING)]),
            Section("Rerun", [*rerun, provenance_table(records)]),
        ]
    document = Page(
        name=table.name,
        title=table.description,
        answer=listings.answer(card),
        facts=f"{table.source}. {counted(len(records), 'run')} on {table.dataset}.",
        cautions=[*card.notes, *listings.cautions(card)],
        sections=[section for section in sections if section.blocks],
    )
    files = {"claims.csv": csv_bytes(card.claims()), "runs.csv": csv_bytes(card.runs())}
    files |= {name: text.encode() for name, text in latex.items()}
    return files | render(document)


def _stem(group: list[Score]) -> str:
    metric, *others = {score.claim.metric for score in group}
    return "claims" if others else metric.replace("_", "-").replace(".", "")


def _claims(card: Scorecard, group: list[Score], file: str) -> Section:
    table = listings.claims_table(group, _COLUMNS)
    places = {score.claim.where for score in group if score.claim.paper is not None}
    title = table.caption or "Claims"
    title += f" ({places.pop()})" if table.caption and len(places) == 1 else ""
    table = replace(table, caption="", files=["claims.csv", file])
    return Section(title, [table, *_pictures(card, group)])


def _pictures(card: Scorecard, group: list[Score]) -> Iterator[Block]:
    """The figures that belong to one table of claims."""
    if not any(score.n for score in group):
        return
    metrics = {score.claim.metric for score in group}
    if by_pass := [score for score in group if score.claim.epoch]:
        yield figures.error_by_pass(by_pass, card.records[by_pass[0].row.id])
        yield figures.error_by_size([s for s in card.scores if not s.claim.epoch], card)
    elif len(metrics) == 1 and len(group) > 3:
        yield figures.bars(group, _stem(group))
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
