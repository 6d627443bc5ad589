"""What a reader must know before trusting a study's answer."""

from collections.abc import Iterator

from lenet_bench.analysis.differences import NO_SPREAD, UNPAIRED
from lenet_bench.notices import counted
from lenet_bench.reports.study.findings import TROUBLES, Findings, listed, quoted

_MOST_NAMED = 5


def cautions(findings: Findings) -> list[str]:
    return [*_about_runs(findings), *_about_comparisons(findings)]


def _about_runs(findings: Findings) -> Iterator[str]:
    plan, summary = findings.plan, findings.tables.summary

    def tally(column: str, verb: str) -> str:
        hit = summary[summary[column] > 0]
        counts = zip(hit["variant"], hit[column], strict=True)
        names = [f"{counted(n, 'seed')} of {quoted(label)}" for label, n in counts]
        total = f"{hit[column].sum():,} runs {verb}: "
        return f"{names[0]} {verb}." if len(names) == 1 else f"{total}{listed(names, _MOST_NAMED)}."

    if missing := int(summary["missing"].sum()):
        planned = len(plan.variants) * len(plan.seeds)
        yield (
            f"The study is unfinished, with {missing:,} of {counted(planned, 'run')} still to "
            "train. Each comparison uses the seeds that both its sides have."
        )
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
        yield f"The variants differ in {listed(unlike)}, so their losses do not compare."

    unsure = comparisons[comparisons["verdict"] == "inconclusive"]
    small = (findings.variants[label].recipe.dataset == "mnist-5k" for label in unsure["variant"])
    if part == "test" and any(small):
        varied = len({variant.recipe.dataset for variant in plan.variants}) > 1
        yield (
            "mnist-5k has 1,000 test images, too few to settle small effects however many seeds "
            "are run. Full MNIST has ten times as many"
            + ("." if varied else ": add --set dataset=mnist.")
        )
