"""What was run, exactly: recipes, provenance and run ids."""

from collections.abc import Iterator, Mapping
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
from lenet_bench.results.record import Record
from lenet_bench.studies.command import STORED_STUDY, Command
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.values import show

_MOST_COLUMNS = 5


def facts(findings: Findings) -> str:
    """One line, such as "3 variants × 10 seeds · mnist (10,000 test images) · lenet5"."""
    plan = findings.plan
    trained = (
        record.provenance for record in findings.records.values() if record.kind == "network"
    )
    tested = {known.get("fingerprint"): known.get("examples", {}) for known in trained}
    data = []
    for variant in {v.fingerprint: v for v in plan.variants}.values():
        count = not variant.other_folds and tested.get(variant.fingerprint, {}).get("test")
        data.append(
            portable(variant.recipe.dataset) + (f" ({count:,} test images)" if count else "")
        )
    parts = [
        f"{counted(len(plan.variants), 'variant')} × {counted(len(plan.seeds), 'seed')}",
        listed(list(dict.fromkeys(net_name(v.preset, v.recipe) for v in plan.variants)), 4),
        listed(data, 4),
    ]
    if findings.all_images:
        parts.append(f"judged on {findings.judged_on.partition(':')[0]}")
    if plan.search:
        each = "a seed" if plan.tunes_each_seed else "a variant"
        parts.append(f"tuned on {counted(plan.search.trials, 'trial')} {each}")
    elif plan.walks:
        parts.append("rate tuned for each seed")
    return " · ".join(parts)


def module_blocks(plan: Plan) -> Iterator[Block]:
    """What was read from each of the user's modules, and what was not taken over."""
    firsts = {v.preset: v for v in reversed(plan.variants)}
    for name in dict.fromkeys(v.preset for v in plan.variants if is_module(v.preset)):
        preset = entry_of(name, firsts[name].recipe)
        lines = [*preset.departures, *preset.warnings]
        yield Section(Path(name).name, [preset.description, Bullets(lines)])


def rerun_blocks(bundle: Bundle, command: Command) -> Iterator[Block]:
    computing = {flag: command.flags.get(flag) for flag in ("engine", "device")}
    yield "To run it again, install lenet-bench, and in this folder run:"
    yield Code(str(Command(STORED_STUDY, flags=computing)))
    yield Files("The study, with any overrides, and the code that it names:", list(bundle.files))
    yield from bundle.lacking
    yield Folded(STORED_STUDY, [Code(bundle.files[STORED_STUDY].decode())])
    yield Folded("The command that gives this report in its workspace", [Code(str(command))])


def recipe_blocks(findings: Findings, records: Mapping[str, Record]) -> Iterator[Block]:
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
    yield provenance_table([records[run] for run in runs["run_id"].unique()])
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
    plan, recipes = findings.plan, []
    share = "" if plan.tunes_each_seed else held_out_share(findings)
    for variant in plan.variants:
        inert = inert_settings(variant.recipe)
        own = {n: show(x) for n, x in portable(variant.recipe.settings()).items() if n not in inert}
        own |= dict.fromkeys(plan.chosen_by_seed(variant), "tuned for each seed")
        if variant.other_folds:
            own |= dict.fromkeys(variant.tuned, "tuned for each fold") | {"fold": "each in turn"}
        if share and share != own["validation"]:
            own["validation"] += f" for the seeds' runs, {share} for the search's trials"
        recipes.append(own)
    names = dict.fromkeys(name for own in recipes for name in own)
    seen = {name: {own[name] for own in recipes if name in own} for name in names}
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
    title = (
        "Every other setting that has an effect" if tables else "Every setting that has an effect"
    )
    yield Folded(title, [Code("\n".join(shared))])
