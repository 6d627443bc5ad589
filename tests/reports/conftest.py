import pytest

from tests.analysis.made_up import by_label, planned
from tests.reports.reported import AWKWARD, QUESTION, report


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """The folder of a report whose labels are all trouble for some format."""
    make, variants = by_label({label: 3 + i for i, label in enumerate(AWKWARD)})
    plan = planned(question=QUESTION, variants=variants, seeds=3, set={"epochs": 3})
    return report(tmp_path_factory.mktemp("reports") / "awkward", plan, make)
