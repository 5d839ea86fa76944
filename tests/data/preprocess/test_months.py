"""Months of a year, as East Asian spreadsheets and warehouses write them."""

import pytest

from tests.data.preprocess.support import column


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2016年1月", "2016年12月"], {}),
        (["2016년 1월", "2016년 12월"], {}),
        (["201601", "201612"], {"types": {"a": "date"}}),
    ],
)
def test_a_month_is_its_first_day(cells, options):
    assert column(cells, **options) == [16801, 17136]
