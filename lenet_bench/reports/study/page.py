"""A study's report: what goes into it, and in what order."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from lenet_bench.analysis.tables import Tables
from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.document import Block, Folded, Page, Section, Table, render
from lenet_bench.reports.files import csv_bytes, publish
from lenet_bench.reports.study.answer import answer, question
from lenet_bench.reports.study.cautions import cautions
from lenet_bench.reports.study.figures.cast import Cast
from lenet_bench.reports.study.figures.curves import learning_curves
from lenet_bench.reports.study.figures.differences import forest, waterfall
from lenet_bench.reports.study.figures.examples import TestImages, examples
from lenet_bench.reports.study.figures.grid import heat_map, response
from lenet_bench.reports.study.figures.search import search_figures
from lenet_bench.reports.study.figures.variants import cost, seeds
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.listings import difference_table, paper_table, summary_table
from lenet_bench.reports.study.recipes import facts, recipe_blocks, search_blocks, study_yaml
from lenet_bench.reports.style import plot_style
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Plan

_LONG_TABLE = 16
_FOLDER = re.compile(r"^.*?[/\\](?=[^/\\]+:\d+: )")
"""Of the study file with which a warning may begin."""


def write_report(
    folder: Path,
    plan: Plan,
    tables: Tables,
    records: Mapping[str, Record],
    *,
    command: str,
    test_images: TestImages,
) -> None:
    """`test_images` gives a variant's test images as (count, channels, height, width), or None."""
    findings = Findings(plan, tables)
    classes = {name for record in records.values() for name in record.classes}
    with plot_style([*findings.variants, *classes]):
        cast = Cast(findings)
        measured = bool(findings.ranking)
        parts: dict[str, list[Block]] = {
            "Differences": list(_differences(cast)),
            "Variants": list(_variants(cast)),
            "Learning": list(learning_curves(cast)),
            "Mistakes": list(examples(cast, records, test_images)) if measured else [],
            "Search": [*search_blocks(findings), *search_figures(cast)],
            "Recipe": list(recipe_blocks(findings, records, command)),
        }
    warnings = [f"Warning: {_FOLDER.sub('', line)}." for line in plan.warnings]
    document = Page(
        name=plan.name,
        title=question(findings),
        answer=answer(findings),
        facts=facts(findings, records.values()),
        cautions=[*cautions(findings), *warnings],
        sections=[Section(title, blocks) for title, blocks in parts.items() if blocks],
    )
    files = {
        f"{name}.csv": csv_bytes(table, 8) if name == "curves" else csv_bytes(table)
        for name, table in vars(tables).items()
    }
    files["study.yaml"] = study_yaml(plan).encode()
    files["table.tex"] = booktabs(paper_table(findings)).encode()
    publish(folder, files | render(document))


def _differences(cast: Cast) -> Iterator[Block]:
    findings = cast.findings
    plan, tables = findings.plan, findings.tables
    if not tables.comparisons["n"].any():
        return
    shares = findings.effects("share")
    grid_effects = tables.effects.drop(shares.index)
    interval = (
        "The 95% interval allows for seeds and examples, and the verdict rests on it."
        if findings.metric.by_example
        else "The 95% interval is over seeds."
    )
    if plan.design in ("ladder", "attribute"):
        yield from waterfall(cast)
    if not shares.empty:
        yield difference_table(findings, shares, f"Each change's Shapley share. {interval}")
    yield from forest(cast, tables.comparisons, "differences")
    caption = f"Each variant minus its baseline; below zero is better. {interval}"
    yield _foldable("comparisons", difference_table(findings, tables.comparisons, caption))
    if plan.design == "ladder" and findings.baseline is None and len(plan.changes) > 1:
        totals = tables.totals.assign(variant="all steps up to " + tables.totals["variant"])
        yield difference_table(findings, totals, "The ladder's steps together.")
    yield from heat_map(cast)
    yield from response(cast)
    if findings.factorial and not grid_effects.empty:
        yield from forest(cast, grid_effects, "effects")
        caption = (
            "A main effect is averaged over the rest of the grid. An interaction, a × b, is what "
            "the two do together beyond the sum of what each does alone, and its verdict is "
            "against that sum."
        )
        yield _foldable("effects", difference_table(findings, grid_effects, caption))


def _variants(cast: Cast) -> Iterator[Block]:
    if cast.findings.ranking:
        yield from seeds(cast)
    yield _foldable("variants", summary_table(cast.findings))
    if cast.findings.ranking:
        yield from cost(cast)


def _foldable(noun: str, table: Table) -> Block:
    rows = len(table.rows)
    return table if rows <= _LONG_TABLE else Folded(f"The table of all {rows:,} {noun}", [table])
