"""The comparison of an endpoint's answers with the model's, on every kind of stored model."""

import json
from types import SimpleNamespace

import pytest

from gbdtlaunch.backends.sagemaker.serving.verification import first_difference
from gbdtlaunch.common.bundle import Bundle
from gbdtlaunch.models.loading import open_model
from gbdtlaunch.models.serving import checks, handler
from gbdtlaunch.runs.ending import open_store
from tests.support import REPOSITORY

MODELS = sorted(REPOSITORY.glob("tests/formats/4f1ee39/workspace/runs/*/model.ubj"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.parent.name)
def test_the_handlers_answers_pass_with_rounding_and_fail_when_one_percent_off(path):
    predictor = open_model(path, store=open_store())
    bundle = Bundle({checks.CHECKS_FILE: checks.record(predictor)})
    package = SimpleNamespace(predictor=predictor, bundle=bundle)

    def scaled_by(factor):
        def invoke(rows):
            body, _ = handler.transform_fn(predictor, json.dumps(rows), None, None)
            return json.dumps(json.loads(body, parse_float=lambda text: float(text) * factor))

        return invoke

    assert first_difference(scaled_by(1 + 1e-6), package) is None
    assert "instead of" in first_difference(scaled_by(1.01), package)
