"""A study's report: what goes into it, and in what order."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.document import (
    Block,
    Code,
    Files,
    Folded,
    Page,
    Section,
    Table,
    html,
    render,
)
from lenet_bench.reports.files import csv_bytes
from lenet_bench.reports.specimens import first_layers, training_images
from lenet_bench.reports.study.advice import advice
from lenet_bench.reports.study.answer import answer, numbers, question
from lenet_bench.reports.study.bundle import bundle
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.figures.curves import learning_curves
from lenet_bench.reports.study.figures.differences import forest, waterfall
from lenet_bench.reports.study.figures.examples import examples
from lenet_bench.reports.study.figures.grid import heat_map, response
from lenet_bench.reports.study.figures.probes import probe_figures
from lenet_bench.reports.study.figures.rates import rates
from lenet_bench.reports.study.figures.search import search_figures
from lenet_bench.reports.study.figures.variants import cost, seeds
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.for_papers import paper_tables
from lenet_bench.reports.study.listings import difference_table, summary_table
from lenet_bench.reports.study.methods import methods
from lenet_bench.reports.study.recipes import (
    facts,
    in_folder,
    module_blocks,
    recipe_blocks,
    rerun_blocks,
)
from lenet_bench.reports.study.tuning import tuning_blocks
from lenet_bench.reports.style import plot_style
from lenet_bench.studies.command import Command
from lenet_bench.studies.search import JOURNAL, journal

_LONG_TABLE = 16
_FOLDER = re.compile(r"^.*?[/\\](?=[^/\\]+:\d+: )")
"""Of the study file with which a warning may begin."""


def report_files(findings: Findings, command: Command) -> dict[str, bytes]:
    """The report's files, by path within its folder. `command` runs the study."""
    plan, tables, records = findings.plan, findings.tables, findings.records
    command = command.portable(plan.name)
    papers, carried = paper_tables(findings), bundle(plan, findings.next_step)
    paragraph, written = methods(findings)
    classes = {name for record in records.values() for name in record.classes}
    with plot_style([*findings.variants, *classes, *plan.probes]):
        context = FigureContext(findings)
        inputs = {
            context.names[label]: (dataset, findings.variants[label].recipe)
            for label, dataset in context.datasets.items()
        }
        parts: dict[str, list[Block]] = {
            "Your net": list(module_blocks(plan)),
            "By data set": [replace(papers["table.tex"], files=["summary.csv", "table.tex"])]
            * ("comparisons.tex" in papers),
            "Differences": list(_differences(context, papers)),
            "Probes": list(_probes(context)) if "probes.tex" in papers else [],
            "Variants": list(_variants(context)),
            "Learning": list(_learning(context)),
            "Mistakes": list(examples(context)) if findings.ranking else [],
            "Data": list(training_images(inputs)),
            "Tuning": [*tuning_blocks(findings), *rates(context), *search_figures(context)],
            "Methods": [paragraph, Files("For a paper:", list(written))] if written else [],
            "Recipe": list(recipe_blocks(findings)),
            "Rerun": list(rerun_blocks(carried, command, plan)),
        }
    files = {
        f"{name}.csv": csv_bytes(table, 8) if name == "curves" else csv_bytes(table)
        for name, table in vars(tables).items()
    }
    files |= {name: booktabs(table).encode() for name, table in papers.items()}
    if findings.trials and plan.search:
        files[JOURNAL] = journal(plan, findings.trials)
    return carried.files | files | written | render(_page(findings, command, parts, shared=True))


def notebook_html(findings: Findings, command: Command) -> str:
    """The answer and its tables, for a notebook to show."""
    tables = findings.tables
    shown = [_foldable("variants", summary_table(findings))]
    if tables.comparisons["n"].any():
        compared = difference_table(findings, tables.comparisons, "Below zero is better.")
        shown.insert(0, _foldable("comparisons", compared))
    return html(_page(findings, command, {"": shown}), "notebook.html")


def _page(
    findings: Findings, command: Command, parts: Mapping[str, list[Block]], shared: bool = False
) -> Page:
    """A page that is `shared` also gives the next step for whoever receives its folder."""
    texts, step = advice(findings, command)
    points: dict[str, list[Block]] = {heading: [text] for heading, text in texts.items()}
    if change := findings.next_step:
        theirs = in_folder(command, findings.plan, change)
        how = "Install lenet-bench, and run this in the folder. It trains every run anew."
        received = Folded("If you were sent this folder", [how, Code(str(theirs))])
        points["Next step"] += [Code(str(step)), *[received] * shared]
    if text := numbers(findings):
        parts = {"In numbers": [text], **parts}
    warnings = [f"Warning: {_FOLDER.sub('', line)}." for line in findings.plan.warnings]
    return Page(
        name=findings.plan.name,
        title=question(findings),
        answer=answer(findings),
        advice=[Section(heading, blocks) for heading, blocks in points.items()],
        facts=facts(findings),
        cautions=[*cautions(findings), *findings.plan.notes, *warnings],
        sections=[Section(title, blocks) for title, blocks in parts.items() if blocks],
    )


def _differences(context: FigureContext, papers: Mapping[str, Table]) -> Iterator[Block]:
    findings = context.findings
    plan, tables = findings.plan, findings.tables
    if not tables.comparisons["n"].any():
        return
    shares = findings.effects("share")
    grid_effects = tables.effects.drop(shares.index)
    effect_files = ["effects.csv", *["effects.tex"] * ("effects.tex" in papers)]
    files = "comparisons.csv", "comparisons.tex" if "comparisons.tex" in papers else "table.tex"
    if plan.design in ("ladder", "attribute"):
        yield from waterfall(context)
    if not shares.empty:
        caption = "Each change's Shapley share: what it adds, averaged over every order of changes."
        yield difference_table(findings, shares, caption, *effect_files)
    yield from forest(context, tables.comparisons, "differences")
    caption = "Each variant minus its baseline; below zero is better."
    yield _foldable("comparisons", difference_table(findings, tables.comparisons, caption, *files))
    if plan.design == "ladder" and findings.baseline is None and len(plan.changes) > 1:
        totals = tables.totals.assign(variant="all steps up to " + tables.totals["variant"])
        yield difference_table(findings, totals, "The ladder's steps together.", "totals.csv")
    yield from heat_map(context)
    yield from response(context)
    if findings.factorial and not grid_effects.empty:
        yield from forest(context, grid_effects, "effects")
        caption = (
            "A main effect is averaged over the rest of the grid. An interaction, a × b, is what "
            "the two do together beyond the sum of what each does alone, and its verdict is "
            "against that sum."
        )
        yield _foldable("effects", difference_table(findings, grid_effects, caption, *effect_files))


def _probes(context: FigureContext) -> Iterator[Block]:
    findings = context.findings
    yield from probe_figures(context)
    caption = "Each variant's error under each probe, and that minus its baseline's."
    table = difference_table(findings, findings.tables.probes, caption, "probes.csv", "probes.tex")
    yield _foldable("results", table, 2 * _LONG_TABLE)


def _variants(context: FigureContext) -> Iterator[Block]:
    if context.findings.ranking:
        yield from seeds(context)
    files = "summary.csv", "runs.csv", "classes.csv", "table.tex"
    yield _foldable("variants", summary_table(context.findings, *files))
    if context.findings.ranking:
        yield from cost(context)


def _learning(context: FigureContext) -> Iterator[Block]:
    for figure in learning_curves(context):
        yield figure
        yield Files("Every run's curve, epoch by epoch:", ["curves.csv"])
    records, runs = context.findings.records, context.findings.tables.runs
    ids = runs.query("status == 'finished'").groupby("variant")["run_id"].first()
    first = {context.names[x]: records[ids[x]] for x in context.coloured if x in ids}
    yield from first_layers(first, "kernels")


def _foldable(noun: str, table: Table, most: int = _LONG_TABLE) -> Block:
    rows = len(table.rows)
    return table if rows <= most else Folded(f"The table of all {rows:,} {noun}", [table])
