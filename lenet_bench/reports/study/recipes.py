"""What was run, exactly: recipes, provenance and run ids."""

from collections.abc import Iterator
from pathlib import Path

from lenet_bench.analysis.tables import portable
from lenet_bench.inference.modules import entry_of, is_module, net_name
from lenet_bench.networks.effective import inert_settings
from lenet_bench.notices import counted
from lenet_bench.recipes.presets import preset_named
from lenet_bench.reports.document import (
    Block,
    Bullets,
    Code,
    Column,
    Files,
    Folded,
    Section,
    Table,
    table_of,
)
from lenet_bench.reports.provenance import provenance_table
from lenet_bench.reports.study.bundle import Bundle
from lenet_bench.reports.study.findings import Findings, listed
from lenet_bench.reports.study.tuning import held_out_share
from lenet_bench.studies.changes import Change
from lenet_bench.studies.command import NEXT_STUDY, STORED_STUDY, Command
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.values import show

_MOST_COLUMNS = 5


def facts(findings: Findings) -> str:
    """Such as "3 variants × 10 seeds · lenet5 · mnist · judged on the 10,000 test images"."""
    plan = findings.plan
    parts = [
        f"{counted(len(plan.variants), 'variant')} × {counted(len(plan.seeds), 'seed')}",
        listed(list({net_name(v.preset, v.recipe): None for v in plan.variants}), 4),
        listed(list({portable(v.recipe.dataset): None for v in plan.variants}), 4),
        f"judged on {findings.judged_on.partition(':')[0]}",
    ]
    return " · ".join(parts)


def module_blocks(plan: Plan) -> Iterator[Block]:
    """What was read from each of the user's modules, and what was not taken over."""
    firsts = {v.preset: v for v in reversed(plan.variants)}
    for name in dict.fromkeys(v.preset for v in plan.variants if is_module(v.preset)):
        preset = entry_of(name, firsts[name].recipe)
        lines = [*preset.departures, *preset.warnings]
        yield Section(Path(name).name, [preset.description, Bullets(lines)])


def in_folder(command: Command, plan: Plan, change: Change) -> Command:
    """The study's command, or its next step's, for whoever has only the report's folder."""
    computing = {flag: command.flags.get(flag) for flag in ("engine", "device")}
    if not change.fits_flags(plan):
        return Command(NEXT_STUDY, flags=computing)
    return Command(STORED_STUDY, flags=computing).with_change(change, plan)


def rerun_blocks(bundle: Bundle, command: Command, plan: Plan) -> Iterator[Block]:
    yield "To run it again, install lenet-bench, and in this folder run:"
    yield Code(str(in_folder(command, plan, Change())))
    yield Files("The study, with any overrides, and the code that it names:", list(bundle.files))
    yield from bundle.lacking
    yield Folded(STORED_STUDY, [Code(bundle.files[STORED_STUDY].decode())])
    yield Folded("The command that gives this report in its workspace", [Code(str(command))])


def recipe_blocks(findings: Findings) -> Iterator[Block]:
    plan = findings.plan
    yield from _settings(findings)
    for name in dict.fromkeys(variant.preset for variant in plan.variants):
        if not is_module(name):
            preset = preset_named(name, plan.registry)
            lines = [f"Source: {preset.source}"] if preset.source else []
            lines += [f"Left open by the source: {line}" for line in preset.unspecified]
            lines += [f"Departure: {line}" for line in preset.departures]
            yield Folded(f"The preset {name}", [preset.description, Bullets(lines)])
    runs = findings.tables.runs
    if runs.empty:
        return
    records = [findings.records[run] for run in runs["run_id"].unique()]
    yield provenance_table(records, tuned=bool(findings.trials))
    rows = [
        (label, ", ".join(f"{run.seed}:\u00a0{run.run_id}" for run in own.itertuples()))
        for label, own in runs.groupby("variant", sort=False)
    ]
    yield Folded(
        "Run ids",
        [Table([("Variant", "text"), ("Seed: run id", "code")], rows, files=["runs.csv"])],
    )


def _settings(findings: Findings) -> Iterator[Block]:
    """Every setting that has an effect: those that differ by variant, and the rest once."""
    plan, recipes, given = findings.plan, [], []
    share = "" if plan.tunes_each_seed else held_out_share(findings)
    for variant in plan.variants:
        inert = inert_settings(variant.recipe)
        given.append({n: show(x) for n, x in portable(variant.recipe.all_settings()).items()})
        own = {name: value for name, value in given[-1].items() if name not in inert}
        own |= dict.fromkeys(plan.chosen_by_seed(variant), "tuned for each seed")
        if variant.other_folds:
            own |= dict.fromkeys(variant.tuned, "tuned for each fold") | {"fold": "each in turn"}
        if share and share != own["validation"]:
            own["validation"] += f" for the seeds' runs, {share} for the search's trials"
        recipes.append(own)
    names = dict.fromkeys(name for own in recipes for name in own)
    whole = [all_ | own for all_, own in zip(given, recipes, strict=True)]
    seen = {name: {own.get(name, show(None)) for own in whole} for name in names}
    seen = {name: values for name, values in seen.items() if values != {show(None)}}
    varied = [name for name, values in seen.items() if len(values) > 1]
    labels: Column = ("Variant", "text", [variant.label for variant in plan.variants])
    tables = [
        table_of([labels, *((n, "code", [r.get(n, "–") for r in recipes]) for n in names)])
        for names in (varied[i : i + _MOST_COLUMNS] for i in range(0, len(varied), _MOST_COLUMNS))
    ]
    if tables:
        yield Folded("Settings that differ between variants", tables)
    shared = [f"{name}: {values.pop()}" for name, values in seen.items() if len(values) == 1]
    title = f"Every {'other ' * bool(tables)}setting that has an effect"
    yield Folded(title, [Code("\n".join(shared))])
