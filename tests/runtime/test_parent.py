"""A parent's trees treat a new category as the missing value that it was to them."""

import numpy as np
import pytest
import xgboost

from gbdtlaunch.runtime.model_file.categories import forest_of
from gbdtlaunch.runtime.training.parent import admit_categories
from gbdtlaunch.runtime.util import ubjson


@pytest.mark.parametrize("kind", ["c", "q"], ids=["split as sets", "split as numbers"])
@pytest.mark.parametrize("count", [6, 70])
def test_old_codes_go_where_they_went_and_new_ones_where_missing_values_do(kind, count):
    random = np.random.default_rng(0)
    codes = random.integers(7, size=500)
    labels = random.normal(size=7)[codes] + random.normal(size=500)
    rows = np.column_stack([np.where(codes == 6, np.nan, codes), random.normal(size=500)])
    matrix = xgboost.DMatrix(rows, labels, feature_types=[kind, "q"], enable_categorical=True)
    parent = xgboost.train({"nthread": 1}, matrix, 10)

    document = ubjson.loads(parent.save_raw("ubj"))
    for tree in forest_of(document)["trees"]:
        admit_categories(tree, [6, 0], [count, 0])
    admitting = xgboost.Booster(model_file=bytearray(ubjson.dumps(document)))

    new = rows.copy()
    new[codes == 6, 0] = count - 1 if count > 6 else np.nan
    np.testing.assert_array_equal(admitting.inplace_predict(new), parent.inplace_predict(rows))
    assert count == 6 or (parent.inplace_predict(new) != parent.inplace_predict(rows)).any()
