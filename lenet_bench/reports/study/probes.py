"""What a study's probes show, in words."""

from collections import defaultdict
from collections.abc import Iterator

from lenet_bench.analysis.differences import with_verdicts
from lenet_bench.reports.study.findings import Findings, named, quoted


def probe_clause(findings: Findings) -> str:
    """For the answer: who beats its baseline under some probe, or else who loses to it."""
    table = findings.tables.probes
    for verdict in ("better", "worse"):
        if labels := list(table.loc[table["verdict"] == verdict, "variant"].unique()):
            verb = "do" if labels[1:] else "does"
            return f"on some altered images, {named(labels)} {verb} {verdict}"
    return ""


def under_probes(findings: Findings) -> Iterator[str]:
    """Which variant does best under each probe, and where a pick does harm."""
    table = findings.tables.probes
    if not (rows := with_verdicts(table)):
        return
    yield "A probe tests the same nets on altered or unfamiliar images."
    leads = defaultdict(list)
    for probe, own in table.dropna(subset="mean").groupby("probe", sort=False):
        best = own[own["mean"] < own["mean"].min() + 1e-9]
        rivals = set(own.loc[own["baseline"].isin(best["variant"]), "verdict"])
        clear = best["verdict"].eq("better").any() or rivals == {"worse"}
        leads[named(best["variant"]), clear].append(str(probe))
    for (names, clear), probes in leads.items():
        doubt = "" if clear else ", though that may be luck"
        yield f"Under {named(probes, None)}, the lowest error is that of {names}{doubt}."

    picked = [pick.variant.label for pick in findings.picks]
    steps = {step for label in picked for step in _lineage(findings, label)}
    losses = defaultdict(list)
    for row in rows:
        if row.verdict == "worse" and row.variant in steps:
            losses[row.variant, row.baseline].append(row.probe)
        elif row.verdict == "better" and row.baseline in picked:
            losses[row.baseline, row.variant].append(row.probe)
    for (loser, winner), probes in losses.items():
        harm = f"{quoted(loser)} is worse than {quoted(winner)}"
        yield f"Beware that under {named(probes, None)}, {harm}."
    if picked and not losses:
        yield f"No probe shows that {named(picked, joint='or')} does harm."


def _lineage(findings: Findings, label: str | None) -> list[str]:
    """A variant, its baseline, and so on down: on a ladder, every step that it includes."""
    return [label, *_lineage(findings, findings.variants[label].baseline)] if label else []
