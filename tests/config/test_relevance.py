"""A hyperparameter that means nothing for the model is refused, unless a saved config has it."""

from pathlib import Path

import pytest
import yaml

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.config.file import dump_config
from gbdtlaunch.config.relevance import drop_unused_settings
from gbdtlaunch.config.spec import TuneSpec
from gbdtlaunch.jobs.training.params import resolve_params
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from gbdtlaunch.studies.sweep.grid import variants
from tests.support import dataset_for, refusal


@pytest.mark.parametrize(
    ("task", "name", "value", "beside"),
    [
        ("regression", "scale_pos_weight", 10, {}),
        ("regression", "scale_pos_weight", 10, {"objective": "count:poisson"}),
        ("multiclass", "scale_pos_weight", 10, {}),
        ("binary", "scale_pos_weight", 10, {"objective": "binary:hinge"}),
        ("regression", "tweedie_variance_power", 1.2, {"objective": "reg:gamma"}),
        ("binary", "lambdarank_num_pair_per_sample", 4, {}),
        ("binary", "multi_strategy", "multi_output_tree", {}),
        ("binary", "rate_drop", 0.2, {}),
        ("binary", "skip_drop", 0.2, {"booster": "gbtree"}),
        ("binary", "one_drop", True, {}),
    ],
)
def test_it_is_refused_when_given_searched_or_varied(task, name, value, beside):
    dataset = dataset_for(task, rows=200, validation=0.2)
    assert name in refusal(gbdtlaunch.plan, dataset, params=beside | {name: value}).place
    options = {"params": beside, "space": {name: [value]}}
    assert refusal(plan_tuning, dataset, None, options).place.startswith(f"--space {name}")
    assert name in str(refusal(gbdtlaunch.sweep, dataset, params=beside, vary={name: [value]}))


def test_it_is_refused_before_the_table_is_read():
    params = {"objective": "reg:gamma", "huber_slope": 2}
    assert "huber_slope" in refusal(gbdtlaunch.plan, "absent.csv", params=params).cause


def test_a_class_weight_needs_labels_of_0_and_1():
    table = {"label": [0, 0.5, 1] * 20, "x": range(60)}
    Path("shares.csv").write_text("label,x\n" + "".join(map("{},{}\n".format, *table.values())))
    params = {"objective": "reg:logistic", "scale_pos_weight": 3}
    assert "0 and 1" in refusal(gbdtlaunch.plan, "shares.csv", params=params).cause


@pytest.mark.parametrize(
    "params",
    [
        {"scale_pos_weight": 1, "rate_drop": 0},
        {"eval_metric": "mphe", "huber_slope": 2},
        {"eval_metric": "quantile", "quantile_alpha": 0.9},
    ],
)
def test_it_may_be_at_its_default_or_serve_a_metric(params):
    planned = gbdtlaunch.plan(dataset_for("regression", rows=200), params=params)
    assert planned.params.keys() >= params.keys()


def saved_with(spec, section, key, settings):
    """A config as an earlier release would have saved it."""
    (path := Path("saved.yaml")).write_bytes(dump_config(spec))
    saved = yaml.safe_load(path.read_text())
    saved[section][key] |= settings
    path.write_text(yaml.safe_dump(saved))
    return str(path)


def test_a_saved_config_that_has_one_still_plans():
    first = gbdtlaunch.plan(dataset_for("regression", rows=200))
    config = saved_with(first.spec, "model", "params", {"scale_pos_weight": 10.0, "rate_drop": 0.5})
    assert gbdtlaunch.plan(config=config).params == first.params
    assert "rate_drop" in refusal(gbdtlaunch.plan, config=config, params={"rate_drop": 0.5}).cause


def test_a_saved_search_of_one_still_plans():
    first = gbdtlaunch.plan(dataset_for("regression", rows=200, validation=0.2))
    spec = first.spec.model_copy(update={"tune": TuneSpec(space={"eta": "0.1:0.3"})})
    config = saved_with(spec, "tune", "space", {"scale_pos_weight": "2:9"})
    space = plan_tuning(None, None, {"config": config}).request["search"]["space"]
    assert space["scale_pos_weight"] == {"choices": [1]}


def test_a_sweep_gives_a_shared_one_to_the_variants_that_use_it():
    def planned(**vary):
        layer = {"model": {"params": {"rate_drop": 0.3}}, "sweep": {"vary": vary}}
        return [resolve_params(spec).params.get("rate_drop") for spec in variants(layer).values()]

    assert planned(booster=["gbtree", "dart"]) == [None, 0.3]
    assert "booster=dart" in refusal(planned, eta=[0.1, 0.2]).cause


@pytest.mark.parametrize(("vary", "kept"), [("eta", set()), ("objective", {"huber_slope"})])
def test_a_saved_study_keeps_one_only_if_a_variant_may_use_it(vary, kept):
    layer = {
        "model": {"params": {"huber_slope": 3}},
        "sweep": {"vary": {vary: []}},
        "provenance": {"recipe": {"task": "regression"}},
    }
    drop_unused_settings(layer)
    assert layer["model"]["params"].keys() == kept


def test_a_worker_leaves_no_promise_to_xgboosts_defaults():
    params = with_defaults({"objective": "count:poisson", "eta": 0.1})
    assert (params["subsample"], params["max_delta_step"], params["eta"]) == (1, 0.7, 0.1)
