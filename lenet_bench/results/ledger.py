"""What each experiment was last told, so that a command with no news need not start MLflow.

It is only a short cut: it holds for one state of the database, and is void once anybody else has
written there.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lenet_bench.results.store import workspace_lock

_FILE = "mlruns/mirrored.json"


def told(workspace: Path, state: str) -> dict[str, list[str]]:
    """The digests of each experiment's calls, the latest experiment last.

    An experiment has none unless they are known to be what the database holds in this `state`.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        ledger = json.loads((workspace / _FILE).read_bytes())
        valid = ledger["state"] == state
        return {name: calls if valid else [] for name, calls in dict(ledger["calls"]).items()}
    return {}


def enter(workspace: Path, experiment: str, calls: Iterable[str], before: str, after: str) -> None:
    """Note that these calls alone took the database from one state to the other."""
    with workspace_lock(workspace, "mlflow"):
        others = {name: c for name, c in told(workspace, before).items() if name != experiment}
        path = workspace / _FILE
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"state": after, "calls": others | {experiment: sorted(calls)}}))
