"""What a reader must know before trusting a study's answer."""

from collections.abc import Iterator

from lenet_bench.analysis.differences import NO_SPREAD, UNPAIRED
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import MOST_NAMED, TROUBLES, Findings, listed, quoted

_MOST_NAMED = 5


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
    for column in ("diverged", "at_chance"):
        if summary[column].any():
            kept = "Such runs stay in the means, so read the medians too."
            yield f"{tally(column, TROUBLES[column])} {kept}"
    if summary["missed_target"].any():
        yield (
            f"{tally('missed_target', 'never reached the target')} Such a run is known only to "
            "need more samples than it trained on, so those means are lower bounds."
        )
    if findings.mixed_engines:
        engines = findings.tables.runs.dropna(subset="engine").groupby("engine")["variant"]
        which = [
            f"{engine} for {listed([quoted(label) for label in labels.unique()], MOST_NAMED)}"
            for engine, labels in engines
        ]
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
        which = f" for {listed(list(map(quoted, bare)), MOST_NAMED)}" * findings.all_images
        if bare:
            yield f"No training image is unused{which}, so only the official test set is judged."


def _about_search(findings: Findings) -> Iterator[str]:
    if findings.plan.tunes_each_seed:
        return
    trials = findings.tables.trials
    decided = trials.loc[trials["runoff_error"].notna(), "variant"]
    trials = trials[~trials["variant"].isin(decided)]
    close = (
        trials[trials["within_noise"]].groupby(["variant", "fold"], sort=False)["run_id"].nunique()
    )
    close = close.groupby("variant", sort=False).max()
    if counts := {label: count for label, count in close.items() if count > 1}:
        several = len(findings.plan.variants) > 1
        which = [f"{count}{f' for {quoted(label)}' * several}" for label, count in counts.items()]
        yield (
            f"The top trials are within noise of each other ({listed(which, _MOST_NAMED)}): on "
            "other validation images, any of them could have won. "
            + (
                "The verdicts do not allow for that luck."
                if several
                else "Under search:, runoff: 4 lets four more seeds choose."
            )
        )


def _about_comparisons(findings: Findings) -> Iterator[str]:
    plan, comparisons = findings.plan, findings.tables.comparisons

    def noted(note: str) -> str:
        labels = comparisons.loc[
            comparisons["note"].map(lambda text: note in text).astype(bool), "variant"
        ]
        return listed([quoted(label) for label in labels], _MOST_NAMED)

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
        yield f"Some variants differ in {listed(unlike)}, so their losses do not compare."
