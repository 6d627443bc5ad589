"""The tables that `reproduce` knows, by name. Importing this loads nothing heavy."""

from lenet_bench.errors import InputError, unknown
from lenet_bench.papers.claims import PaperTable
from lenet_bench.papers.tables.curves import LECUN_1998_CURVES
from lenet_bench.papers.tables.early import LECUN_1989, LECUN_1990, NET_1_TO_5
from lenet_bench.papers.tables.later import MODERN, TUTORIALS
from lenet_bench.papers.tables.lecun1998 import LECUN_1998

TABLES = {
    table.name: table
    for table in (
        LECUN_1989,
        LECUN_1990,
        LECUN_1998,
        LECUN_1998_CURVES,
        NET_1_TO_5,
        TUTORIALS,
        MODERN,
    )
}


def table_named(name: str) -> PaperTable:
    """The table of that name, in any letter case. Raises `InputError`."""
    table = TABLES.get(name.strip().lower())
    if table is None:
        raise InputError(unknown("table", name, TABLES))
    return table
