"""A single cell is matched by Python's patterns, and a column by Arrow's. They must agree."""

from functools import partial
from itertools import product

import pyarrow as pa
import pytest

from gbdtlaunch.data.preprocess.cells import values

DAYS = ["2024-04-03", "3/4/24", "31.02.2024", "Wed, Apr 3, 2024", "3 APRIL 2024", "2024/4/3", "3"]
DAYS += ["Apr-2024", "2024-04", "4/2024"]
TIMES = ["", "T12:00", " 1:02:03,5 PM", " 23:59:59.1234567-0530", " 12:00Z", " 24:00", "\n"]
AMOUNTS = product(
    ["", "-", "($", "€"], ["1", "1,500.5", "1.500", "1e3", "inf"], ["", "%", ")", "\n"]
)
READERS = {
    "dmy": (partial(values.parse_timestamps, month_first=False), product(DAYS, TIMES)),
    "mdy": (partial(values.parse_timestamps, month_first=True), product(DAYS, TIMES)),
    "number": (partial(values.number_text, mark="."), AMOUNTS),
    "present": (
        partial(values.present, markers=["na"]),
        product(["", " "], ["NA", "a", "é", "na\t"]),
    ),
    "boolean": (values.booleans, product(["1", "0.0", "2", "Yes", ""], ["", "\n"])),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_cell_is_read_alone_as_it_is_in_a_column(kind):
    read, pieces = READERS[kind]
    cells = pa.array([*map("".join, pieces), None])
    together = read(cells).to_pylist()
    assert [read(cells.slice(n, 1))[0].as_py() for n in range(len(cells))] == together
    assert 2 < together.count(None) < len(cells) - 2
