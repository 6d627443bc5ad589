"""What `run_study` and `load_study` return."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lenet_bench.analysis.predictions import predictions
from lenet_bench.analysis.tables import Tables
from lenet_bench.reports.study.findings import Findings
from lenet_bench.studies.command import Command
from lenet_bench.studies.search import optuna_studies

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Tables):
    """A study's tables, as pandas data frames with the columns of its report's CSV files."""

    name: str
    report: Path
    """The report's `index.html`."""
    crashed: dict[str, str]
    """The traceback of each run or trial that crashed, by run id."""
    tracked: bool
    """Whether everything reached MLflow."""
    _findings: Findings
    _command: Command

    def optuna_studies(self) -> dict[str, "optuna.Study"]:
        """Each variant's search, by label; empty if the study has none."""
        return optuna_studies(self._findings.plan, self._findings.trials)

    def predictions(self) -> pd.DataFrame:
        """One row for each run and test example: its label, and the class that the run chose."""
        return predictions(self._findings.plan, self._findings.records)

    def _repr_html_(self) -> str:
        from lenet_bench.reports.study.page import notebook_html

        return notebook_html(self._findings, self._command)

    def __repr__(self) -> str:
        return f"{self.name}: {self.report}\n{self.summary.to_string(index=False)}"
