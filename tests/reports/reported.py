"""Reports of made-up records."""

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.page import report_files
from lenet_bench.results.report_folder import Contents, publish
from lenet_bench.studies.command import Command
from tests.analysis.made_up import records_of

QUESTION = "Is <b>this</b> 100% *safe*?"
AWKWARD = (
    "<script>alert(1)</script>",
    "=1+1",
    "a|b",
    "50%_x",
    "[bold]$x^{2$ & #1 ~\\",
    "最大池化",
    "Усреднение, η",
    "a label that goes on " + "and_on_" * 12,
)


def report(folder, plan, make, trials=(), tried=()):
    records = records_of(plan, make)
    tables = tabulate(plan, records, trials)
    findings = Findings(plan, tables, records | dict(tried), trials)
    publish(folder, report_files(findings, Command("made-up.yaml")), Contents("", "", "", []))
    return folder
