"""Reports of made-up records."""

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.study.page import write_report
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
    command = "lenet-bench run made-up.yaml"
    write_report(folder, plan, tables, records | dict(tried), command=command)
    return folder
