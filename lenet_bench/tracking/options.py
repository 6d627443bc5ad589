"""Whether and where to log."""

from dataclasses import dataclass

from lenet_bench.errors import InputError

DATABASE = "mlflow.db"
"""The workspace's own store."""

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
"""Set before MLflow is imported, so that it is quiet and contacts nobody."""


@dataclass(frozen=True)
class TrackingOptions:
    enabled: bool = True
    uri: str | None = None
    """An MLflow server or database; the workspace's `mlflow.db` if None."""
    log_models: bool = False

    def __post_init__(self) -> None:
        if not self.enabled and (self.uri or self.log_models):
            flag = "--tracking-uri" if self.uri else "--log-models"
            raise InputError(f"{flag} needs MLflow; leave out --no-tracking")
