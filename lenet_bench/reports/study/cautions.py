"""What a reader must know before trusting a study's answer."""

from collections.abc import Iterator

from lenet_bench.analysis.differences import NO_SPREAD, UNPAIRED
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import TROUBLES, Findings, listed, named, quoted

_MOST_NAMED = 5
_KEPT = "It stays in the mean, so read the medians too."
_MEANINGS = {
    "diverged": f"Such a run blew up in training. {_KEPT}",
    "at_chance": f"Such a run does little better than guessing. {_KEPT}",
    "missed_target": "Such a run needs more samples than it got, so the mean is a lower bound.",
}


def cautions(findings: Findings) -> list[str]:
    topics = (_about_runs, _about_images, _about_comparisons, _about_search)
    return [line for about in topics for line in about(findings)]


def _about_runs(findings: Findings) -> Iterator[str]:
    plan, summary = findings.plan, findings.tables.summary

    def tally(column: str, verb: str) -> str:
        hit = summary[summary[column] > 0]
        counts = zip(hit["variant"], hit[column], strict=True)
        names = [f"{counted(n, 'seed')} of {quoted(label)}" for label, n in counts]
        total = f"{hit[column].sum():,} runs {verb}: "
        return f"{names[0]} {verb}." if len(names) == 1 else f"{total}{listed(names, _MOST_NAMED)}."

    if missing := int(summary["missing"].sum()):
        planned = counted(
            len(plan.variants) * len(plan.seeds), "seed" if plan.cross_validates else "run"
        )
        auto = plan.max_seeds is not None
        yield (
            f"The study is unfinished, with {missing:,} of {planned} still to "
            f"{'train or judge' if findings.all_images else 'train'}"
            f"{f' in its round of {len(plan.seeds)} seeds' * auto}. Each comparison uses the seeds "
            f"that both its sides have.{' More rounds may follow.' * auto}"
        )
    elif (findings.tables.probes["n"] < summary["n"].min()).any():
        yield "Some probes have not been measured on every seed: run the study again."
    if summary["failed"].any():
        yield f"{tally('failed', 'crashed')} Crashed runs are left out until they are run again."
    for column, meaning in _MEANINGS.items():
        if summary[column].any():
            yield f"{tally(column, TROUBLES[column])} {meaning}"
    engines = findings.tables.runs.dropna(subset="engine").groupby("engine")["variant"]
    if len(engines) > 1:
        which = [f"{engine} for {named(labels.unique())}" for engine, labels in engines]
        yield f"Training times do not compare, as the engines differ: {'; '.join(which)}."


def _about_images(findings: Findings) -> Iterator[str]:
    plan = findings.plan
    if findings.official:
        yield (
            f"Variants are judged on {findings.judged_on}. The two can differ in kind, so to "
            "compare with published figures, use the official error."
        )
    if plan.probes and plan.cross_validates:
        yield "The probes use the first fold alone: its networks, and its fifth of the images."
    ignored = findings.tables.classes.query("images > 0")["never_chosen"].any()
    if findings.other_error and ignored and not findings.metric.balanced:
        yield (
            "A net can have a low error by never choosing a rare class. To make every class count, "
            "set metric: balanced_error, and the setting order: balanced."
        )
    sizes = {v.recipe.train_size for v in plan.variants}
    if len(sizes) > 1 and not any(v.recipe.presentations for v in plan.variants):
        yield (
            "At equal epochs, fewer training images also mean fewer updates. To give every size "
            "as many, set presentations in place of epochs."
        )
    if plan.test_images == "all":
        bare = [v.label for v in plan.variants if not plan.judged(v, plan.seeds[0])[1:]]
        which = f" for {named(bare)}" * findings.all_images
        if bare:
            yield f"No training image is unused{which}, so only the official test set is judged."


def _about_search(findings: Findings) -> Iterator[str]:
    if findings.plan.tunes_each_seed:
        return
    trials = findings.tables.trials
    decided = trials.loc[trials["runoff_error"].notna(), "variant"]
    close = trials[trials["within_noise"] & ~trials["variant"].isin(decided)]
    counts = close.groupby(["variant", "fold"], sort=False)["run_id"].nunique()
    counts = counts[counts > 1].groupby("variant", sort=False).max()
    if which := [f"{count} for {quoted(str(label))}" for label, count in counts.items()]:
        alone = len(findings.variants) == 1
        remedy = "Under search:, runoff: 4 lets four more seeds choose."
        yield (
            f"The top trials are within noise of each other ({listed(which, _MOST_NAMED)}): on "
            "other validation images, any of them could have won. "
            + (remedy if alone else "The verdicts do not allow for that luck.")
        )


def _about_comparisons(findings: Findings) -> Iterator[str]:
    plan, comparisons = findings.plan, findings.tables.comparisons

    def noted(note: str) -> str:
        return named((r.variant for r in comparisons.itertuples() if note in r.note), _MOST_NAMED)

    part = findings.metric.part
    if names := noted(UNPAIRED):
        yield (
            f"For {names}, the baseline has a different {part} set. Such a comparison is not "
            "paired by example, and also measures how hard each set is."
        )
    elif UNPAIRED in " ".join(findings.tables.effects["note"]):
        yield f"Effects that compare different {part} sets are not paired by example."
    if names := noted(NO_SPREAD):
        yield (
            f"For {names}, the difference is the same on every seed. With no variance the "
            "interval is a point, and p comes from the sign test."
        )
    if unlike := findings.metric.unlike(variant.recipe for variant in plan.variants):
        yield f"Some variants differ in {listed(unlike)}, so compare test_error, not their losses."
