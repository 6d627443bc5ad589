"""On what data, machines and versions a report's runs were computed."""

from collections import defaultdict
from collections.abc import Collection

from lenet_bench.notices import counted
from lenet_bench.reports.document import Table
from lenet_bench.results.record import Record


def provenance_table(records: Collection[Record], tuned: bool = False) -> Table:
    seen: dict[str, list[str]] = defaultdict(list)
    for known in (record.provenance for record in records):
        if "versions" not in known:  # its worker died
            continue
        seen["Data"] += [f"{known['dataset']} (fingerprint {known['fingerprint'][:16]})"]
        seen["Images"] += [", ".join(f"{n:,} {part}" for part, n in known["examples"].items() if n)]
        seen["Data notes"] += known.get("data_notes", ())
        seen["Engine"] += [f"{known['engine']} on {known['device']}"]
        seen["Hardware"] += [f"{known['hardware']}, {known['platform']}"]
        seen["Versions"] += [", ".join(map(" ".join, known["versions"].items()))]
        seen["Dates"] += [known["ended"][:10]]
    rows = [(name, "; ".join(dict.fromkeys(texts))) for name, texts in seen.items() if texts]
    seconds = sum(record.metrics.get("train_seconds", 0) for record in records)
    rest = ", not counting the other trials of the tuning" * tuned
    rows.append(("Training", f"{counted(len(records), 'run')}, {seconds:,.1f} s in all{rest}"))
    return Table([("Provenance", "text"), ("", "text")], rows)
