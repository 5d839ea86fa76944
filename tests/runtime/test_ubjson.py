import numpy as np
import pytest
import xgboost

from gbdtlaunch.runtime.util import ubjson


@pytest.mark.parametrize("order", [list, reversed], ids=["as saved", "attributes last"])
def test_changing_a_models_attributes_changes_nothing_else(order):
    rows = xgboost.DMatrix(np.arange(20.0).reshape(10, 2), np.arange(10))
    model = xgboost.train({"nthread": 1}, rows, 2)
    model.set_attr(kept="1", changed="2", deleted="3")
    document = ubjson.loads(model.save_raw("ubj"))
    document["learner"] = dict(order(document["learner"].items()))

    changes = {"changed": "é", "deleted": None, "added": "4"}
    content = ubjson.with_attributes(ubjson.dumps(document), changes)

    model.set_attr(**changes)
    assert xgboost.Booster(model_file=bytearray(content)).save_raw() == model.save_raw()
