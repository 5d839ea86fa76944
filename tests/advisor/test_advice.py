import json

import numpy as np
import pytest

from gbdtlaunch import advise, plan, shard, train
from gbdtlaunch.advisor.cost_model import forecast
from gbdtlaunch.advisor.probe import stored_probe
from gbdtlaunch.advisor.recommendation import Option, choose
from gbdtlaunch.jobs.estimates.estimate import Estimate
from gbdtlaunch.jobs.estimates.workload import Resources
from tests.backends.sagemaker.fixtures import STACK
from tests.support import cli, cli_json, dataset_for, learnable, refusal, write_table

KEYS = {"instances", "instance_type", "seconds", "peak_memory_bytes", "sent_bytes", "cost_usd"}
CLOUD = {"backend": "sagemaker", "stack": STACK}


def wide():
    return shard(write_table(*learnable("multiclass", 1500, features=120)), shards=8)


def fix_probe_times(workspace):
    """The stored probe keeps its trees, and takes the times of a typical machine."""
    [path] = workspace.glob("probes/*.json")
    probed = json.loads(path.read_text())
    for trial in (probed["small"], probed["large"]):
        trial["load_seconds"] = 3e-5 * trial["rows"]
        trial["round_seconds"] = [2e-6 * trial["rows"] + 3e-4 * n for n in trial["histograms"]]
    path.write_text(json.dumps(probed | {"import_seconds": 0.5}))


@pytest.mark.slow
def test_advice_needs_no_account_and_labels_every_figure(workspace):
    dataset_for(shards=6)
    found = cli_json("advise", "--backend", "sagemaker", "--rounds", 5, "--deadline", "20m")
    assert {option["instances"] for option in found["options"]} == {1, 2, 3, 6}
    for option in found["options"]:
        assert set(option) >= KEYS
        assert set(option["basis"].values()) == {"estimated"}
        assert all(low <= option[key] <= high for key, (low, high) in option["ranges"].items())
    best = found["recommendation"]
    assert (best["instances"], best["instance_type"]) == (1, "ml.m5.large")
    assert "extrapolated" in " ".join(found["notices"])
    assert (workspace / "advice.png").read_bytes().startswith(b"\x89PNG")
    assert "Probing" not in cli("advise", "--rounds", 5).stderr


@pytest.mark.slow
def test_memory_and_traffic_are_predicted_and_a_run_turns_them_into_measurements():
    job = {"rounds": 4, "threads": 1, "params": {"max_depth": 5}, "distribution": "sharded"}
    two, four = advise(wide(), instances=[2, 4], **job).options
    status = train(instances=2, **job).to_dict()
    for key in ("sent_bytes", "peak_memory_bytes"):
        assert two[key] == pytest.approx(max(use[key] for use in status["workers"]), rel=0.2)

    measured, calibrated = advise(instances=[2, 4], **job).options
    assert (measured["seconds"], measured["basis"]["seconds"]) == (
        status["seconds"]["total"],
        "measured",
    )
    assert calibrated["basis"]["sent_bytes"] == "estimated"
    gain = measured["sent_bytes"] / two["sent_bytes"]
    assert calibrated["sent_bytes"] == pytest.approx(four["sent_bytes"] * gain)


@pytest.mark.slow
def test_a_cloud_run_calibrates_cloud_times_without_the_network(aws):
    job = {**CLOUD, "rounds": 2, "instance_type": "ml.m5.xlarge"}
    [before] = advise(dataset_for(), instances=2, **job).options
    took = train(yes=True, **job).to_dict()["seconds"]
    aws.calls.clear()
    after = advise(instances=2, **job)
    assert after.options[0]["startup_seconds"] == pytest.approx(took["startup"], rel=0.01)
    assert before["startup_seconds"] > 100
    assert "extrapolated" not in " ".join(after.notices)
    assert not aws.calls


def test_the_curve_turns_upward_where_traffic_dominates_and_a_cluster_is_told_of_fewer_bins(
    workspace,
):
    advise(wide(), rounds=5)
    fix_probe_times(workspace)
    advice = advise(distribution="sharded", instance_type="ml.m5.xlarge", rounds=5)
    times = [option["train_seconds"] for option in advice.options]
    assert times == sorted(times)
    assert advice.recommendation["why"].startswith("One machine is best")
    [explanation] = advice.suggestions  # fewer bins would still leave one machine the best
    assert "exchanging histograms" in explanation
    on_two = advise(distribution="sharded", instance_type="ml.m5.xlarge", rounds=5, instances=[2])
    assert "max_bin=32 would cut that about 7." in on_two.suggestions[-1]
    assert "max_bin" not in plan(instances="auto", rounds=5).params


def test_fewer_bins_are_suggested_beside_one_machine_if_a_cluster_would_then_be_faster(workspace):
    advise(wide(), rounds=5)
    fix_probe_times(workspace)
    job = {"distribution": "sharded", "instance_type": "ml.m5.xlarge", "instances": [1, 2]}
    advice = advise(rounds=50, factor=20, **job)
    assert advice.recommendation["instances"] == 1
    assert "max_bin=32" in advice.suggestions[-1]
    assert "faster than one machine" in advice.suggestions[-1]


@pytest.mark.slow
def test_a_change_that_would_save_no_time_is_not_suggested(workspace):
    advise(dataset_for(rows=400), rounds=500)
    fix_probe_times(workspace)
    suggestions = advise(rounds=500, instances=[1, 2]).suggestions
    assert "exchanging histograms" in suggestions[0]
    assert "max_bin" not in " ".join(suggestions)


def test_row_work_divides_among_instances_and_histogram_work_does_not(workspace):
    advise(wide(), rounds=3)
    fix_probe_times(workspace)
    record = plan(rounds=3, threads=1).record
    probed, work = stored_probe(record.workload), record.workload.model_copy(update={"factor": 999})
    one, two, very_many = (
        forecast(work, probed, record.resources.model_copy(update={"instances": n})).compute
        for n in (1, 2, 10**9)
    )
    assert one / 2 < two < 0.75 * one
    assert very_many > one / 10**5


def option(instances, seconds, usd_per_hour=3.6, gib=1, shared=False):
    fleet = Resources(
        platform="", instances=instances, threads=1, cores=1, memory_bytes=2**31,
        startup_seconds=0, shared_cores=shared,
    )  # fmt: skip
    cost = seconds * instances * usd_per_hour / 3600
    values = {"seconds": seconds, "cost_usd": cost, "peak_memory_bytes": gib * 2**30}
    return Option(fleet, {name: Estimate.within(value, 1.1) for name, value in values.items()})


@pytest.mark.parametrize(
    ("deadline", "max_cost", "instances"),
    [(None, None, 8), (700, None, 2), (500, None, 4), (100, None, None), (2000, None, 2),
     (None, 1.7, 4), (None, 1.1, None), (350, 1.7, None)],
)  # fmt: skip
def test_the_choice_fits_and_meets_the_limits(deadline, max_cost, instances):
    options = [option(1, 1000, gib=3), option(2, 600), option(4, 400), option(8, 300)]
    options += [option(16, 295), option(32, 1, shared=True)]
    best, why = choose(options, deadline, max_cost)
    assert (best and best.resources.instances) == instances
    assert why.startswith("Nothing") == (instances is None)


@pytest.mark.slow
def test_auto_follows_the_advice_or_refuses_with_its_reason(aws):
    job = {**CLOUD, "rounds": 2, "factor": 1000}
    best = advise(wide(), **job).recommendation
    resources = plan(instances="auto", **job).request["ResourceConfig"]
    assert resources["InstanceCount"] == best["instances"]
    assert resources["InstanceType"] == best["instance_type"]
    assert "Nothing meets 1s" in refusal(plan, instances="auto", deadline=1, **job).cause
    assert cli_json("train", "data.csv", "--instances", "auto", "--rounds", 2)["rounds"] == 2


def test_counts_follow_the_shards_and_the_tree_method():
    advice = advise(dataset_for(), instances=[2, 3], rounds=2)
    assert [option["divides_shards"] for option in advice.options] == [True, False]
    assert "--instances 2,3" in advice.notices[-1]
    assert len(advise(rounds=2, params={"tree_method": "exact"}).options) == 1


@pytest.mark.slow
def test_a_job_that_cannot_fit_is_refused_with_what_would_unless_overruled(aws):
    dataset = shard(write_table(*learnable(rows=20_000, features=100)), shards=8)
    job = {**CLOUD, "factor": 1000, "mode": "builtin", "preset": "xgboost"}
    remedy = refusal(plan, dataset, **job).remedy
    assert remedy.startswith("2 instances or 1 x ml.m5.2xlarge would fit. --mode script")
    assert plan(dataset, ignore_memory=True, **job).peak_memory_bytes > 16 * 2 * 10**9
    assert plan(dataset, **job | {"mode": "auto"}).peak_memory_bytes < 16 * 2 * 10**9 / 4


def test_the_manifest_knows_missing_cells_and_about_how_many_values_each_feature_has():
    random = np.random.default_rng(0)
    x = random.integers([2, 100, 10**6] * 40, size=(30_000, 120)).astype(float)
    x[17, 0] = x[29_000, 5] = np.nan
    manifest = shard(write_table(x[:, 1] > 50, x)).manifest
    assert sum(shard.missing for shard in manifest.train) == 2
    assert manifest.distinct[:3] == [2, 100, 30_000]


@pytest.mark.slow
def test_a_run_that_stopped_early_is_no_measurement_of_the_whole_job():
    job = {"rounds": 300, "params": {"eta": 1, "early_stopping_rounds": 2}}
    assert train(dataset_for(validation=0.3), **job).to_dict()["rounds"] < 300
    assert advise(instances=1, **job).options[0]["basis"]["seconds"] == "estimated"


@pytest.mark.slow
def test_a_choice_that_its_plan_would_cut_short_is_not_recommended(workspace):
    job = {"instance_type": "ml.m5.large", "rounds": 3, "factor": 1000}
    advise(wide(), **job)
    fix_probe_times(workspace)
    assert advise(**job).recommendation["instances"]
    assert "runtime limit" in advise(max_runtime=1, **job).recommendation["why"]
