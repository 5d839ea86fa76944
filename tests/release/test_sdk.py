"""The names, signatures and members of docs/reference.md."""

import inspect
import logging
import typing
from inspect import Parameter

import pytest

import gbdtlaunch
from tests.handler import IMAGE
from tests.release.support import assert_kept, offered
from tests.support import dataset_for, learnable, refusal, write_table

VERBS = (
    *("shard", "advise", "plan", "train", "sweep", "predict", "resume", "replay", "diff"),
    *("tune", "load", "export", "report"),
)
CONSTRUCTORS = ("Dataset", "Run", "Study", "Search", "Error", "Refused", "RunFailed")
MEMBERS = {
    "Dataset": "id location rows task label features classes notices verify",
    "Plan": "id dataset params request max_cost_usd peak_memory_bytes notices submit upload "
    "to_sagemaker",
    "Run": "id state metrics model wait stop logs",
    "Study": "id state runs recommendation report to_pandas figures stop",
    "Advice": "options recommendation suggestions notices to_pandas figure",
    "Predictions": "rows scores path notices to_pandas to_polars to_dicts",
    "Search": "id state trials best best_params report to_pandas figures wait stop",
    "Model": "task classes columns path booster predict transform importance",
    "Report": "path importance notices figures",
    "export": "archive request",
    "diff": "settings results",
    "Refused": "cause place remedy",
}
PLAIN_TYPES = (bool, int, float, str, list, tuple, dict)


def parameters(function):
    """A key of `**options: Unpack[TypedDict]` counts as a keyword whose default is None."""
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind != Parameter.VAR_KEYWORD:
            yield parameter
            continue
        for options in typing.get_args(typing.get_type_hints(function).get(parameter.name)):
            for name in typing.get_type_hints(options):
                yield Parameter(name, Parameter.KEYWORD_ONLY, default=None)


def signature(function):
    """The ways to call it. A new parameter changes them only if it is required or moves another."""
    facts, required = {}, []
    for position, parameter in enumerate(parameters(function)):
        is_required = parameter.default is Parameter.empty
        if is_required:
            required.append(parameter.name)
        if parameter.kind != Parameter.KEYWORD_ONLY:
            facts[f"position {position}"] = parameter.name
        if parameter.kind != Parameter.POSITIONAL_ONLY:
            facts[f"{parameter.name}="] = "required" if is_required else repr(parameter.default)
    return facts | {"requires": ", ".join(required)}


def members(result, names):
    facts = {}
    for name in names:
        value = getattr(result, name)
        if callable(value):
            facts |= {f"{name}() {fact}": detail for fact, detail in signature(value).items()}
        else:
            kinds = (kind.__name__ for kind in PLAIN_TYPES if isinstance(value, kind))
            facts[name] = None if value is None else next(kinds, type(value).__name__)
    return facts


def test_the_package_exports_its_names():
    names = {name: inspect.isclass(getattr(gbdtlaunch, name)) for name in gbdtlaunch.__all__}
    facts = {name: "class" if is_class else "function" for name, is_class in names.items()}
    assert_kept("sdk", "gbdtlaunch", facts)


@pytest.mark.parametrize("name", VERBS + CONSTRUCTORS)
def test_a_signature_takes_every_call_that_it_took(name):
    assert_kept("sdk", f"{name}()", signature(getattr(gbdtlaunch, name)))


def test_errors_share_a_base():
    assert issubclass(gbdtlaunch.Error, Exception)
    assert issubclass(gbdtlaunch.Refused, gbdtlaunch.Error)
    assert issubclass(gbdtlaunch.RunFailed, gbdtlaunch.Error)


def call(verb, *arguments, **options):
    """Call with each released keyword at None, which means "not given"."""
    defaults = offered("sdk", f"{verb}()")
    unset = {name[:-1]: None for name in defaults if defaults[name] == "None" and name != "data="}
    return getattr(gbdtlaunch, verb)(*arguments, **unset | options)


def assert_members_kept(results):
    """A name in lower case is a verb, whose result has no public class."""
    for name, result in results.items():
        assert name.islower() or isinstance(result, getattr(gbdtlaunch, name))
        common = {"Refused": ["to_dict"], "Model": []}.get(name, ["to_dict", "_repr_html_"])
        assert_kept("sdk", name, members(result, [*MEMBERS[name].split(), *common]))


def test_verbs_take_their_keywords_and_results_have_their_members():
    table = write_table(*learnable(rows=200))
    dataset = call("shard", table, shards=2, validation=0.2)
    job = {"rounds": 2, "threads": 1}
    study = call("sweep", dataset, instances=[1], **job)
    [run] = study.runs
    results = {
        "Dataset": dataset,
        "Plan": call("plan", dataset, **job),
        "Run": call("resume", run),
        "Study": study,
        "Advice": call("advise", dataset, **job),
        "Predictions": call("predict", run, table, out="out.csv"),
        "diff": call("diff", run, call("replay", run, rounds=1)),
        "Refused": refusal(call, "train", dataset, rounds=-1),
    }
    assert_members_kept(results)


@pytest.mark.slow
def test_a_search_and_the_verbs_that_take_its_model():
    dataset = dataset_for(rows=200, shards=2, validation=0.2)
    search = call("tune", dataset, trials=2, rounds=2, threads=1)
    results = {
        "Search": search,
        "Model": call("load", search.best),
        "Report": call("report", search.best),
        "export": call("export", search.best, "model.tar.gz", image_version=IMAGE),
    }
    assert_members_kept(results)


def test_a_failure_carries_its_run():
    with pytest.raises(gbdtlaunch.RunFailed) as caught:
        gbdtlaunch.train(dataset_for(rows=50), rounds=10**6, threads=1, max_runtime=1)
    assert isinstance(caught.value.run, gbdtlaunch.Run)
    assert_kept("sdk", "RunFailed", members(caught.value, ["cause", "place", "remedy", "run"]))


def test_notices_are_warnings_of_the_packages_logger(caplog):
    dataset = dataset_for(rows=50)
    assert ("gbdtlaunch", logging.WARNING) in {entry[:2] for entry in caplog.record_tuples}
    assert dataset.notices[0] in caplog.text
