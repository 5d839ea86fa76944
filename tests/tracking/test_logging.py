"""Runs, searches and sweeps are logged to a real MLflow server, once."""

import base64
import json
import os
import secrets
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlaunch
from gbdtlaunch.backends.local import LocalScheduler
from gbdtlaunch.config.tracking_uri import credentials_for, read_tracking_uri
from gbdtlaunch.runs import tracking
from gbdtlaunch.runtime.run_directory import OUTCOME
from gbdtlaunch.store.layout import owner_of
from gbdtlaunch.tracking.entries import Entry, Metric, mlflow_name
from gbdtlaunch.tracking.server import Server
from tests.support import COMMAND, cli_json, dataset_for, eventually, refusal, write

ARN = "arn:aws:sagemaker:us-east-1:123456789012:mlflow-tracking-server/team"
NOWHERE = "http://127.0.0.1:9"


class Experiment:
    """A new experiment's name, and what the server has under it."""

    def __init__(self, port):
        from mlflow import MlflowClient

        self.client, self.name = MlflowClient(f"http://127.0.0.1:{port}"), secrets.token_hex(4)

    def runs(self):
        found = self.client.get_experiment_by_name(self.name)
        return self.client.search_runs([found.experiment_id]) if found else []

    def children_of(self, parent):
        return [run for run in self.runs() if run.data.tags.get("mlflow.parentRunId") == parent]

    def history(self, run, metric):
        values = self.client.get_metric_history(run.info.run_id, metric)
        return sorted((each.step, each.value) for each in values)

    def artifacts(self, run):
        return {each.path for each in self.client.list_artifacts(run.info.run_id)}


@pytest.fixture
def experiment(mlflow_port):
    return Experiment(mlflow_port)


@pytest.mark.slow
def test_a_detached_run_is_logged_whole_and_its_password_is_in_no_record(
    experiment, mlflow_proxy, workspace
):
    uri = mlflow_proxy.uri.replace("//", "//nightly:open%2Fsesame@")
    dataset = dataset_for(rows=300, validation=0.2)
    options = ["--rounds", 4, "-p", "max_depth=2", "-p", "eval_metric=error@0.7", "--detach"]
    started = cli_json(
        "train", dataset.location, *options, "--mlflow", uri, "--experiment", experiment.name
    )

    record = workspace / "runs" / started["run"] / "mlflow.json"
    eventually(record.exists)  # with nobody asking
    [logged], document = experiment.runs(), gbdtlaunch.Run(started["run"]).to_dict()
    assert (logged.info.run_id, logged.info.status) == (document["mlflow_run"], "FINISHED")
    assert {"max_depth": "2", "rounds": "4", "instances": "1"}.items() <= logged.data.params.items()
    curve = list(enumerate(document["history"]["validation-error@0.7"], 1))
    assert experiment.history(logged, "validation-error_at_0.7") == curve
    assert [use.dataset.digest for use in logged.inputs.dataset_inputs] == [dataset.id]
    assert experiment.artifacts(logged) == {"model", "report.html", "config.yaml"}

    expected = f"Basic {base64.b64encode(b'nightly:open/sesame').decode()}"
    assert {headers["Authorization"] for headers in mlflow_proxy.headers} == {expected}
    sent = experiment.client.download_artifacts(logged.info.run_id, "", str(Path.cwd()))
    files = [path for path in Path(sent).rglob("*") if path.is_file()]  # the workspace's too
    assert record in files
    assert not [path for path in files if b"sesame" in path.read_bytes()]
    assert "sesame" not in f"{started}{document}{logged}"
    assert owner_of(f"runs/{started['run']}/mlflow.json"), "clean would leave it behind"


@pytest.mark.slow
def test_a_run_outlives_an_outage_and_is_then_logged_once_by_two_who_ask_at_once(
    experiment, mlflow_proxy, minio, monkeypatch, caplog
):
    mlflow_proxy.is_down = True
    options = {"mlflow": mlflow_proxy.uri, "experiment": experiment.name, "to": minio.root}
    run = gbdtlaunch.train(dataset_for(rows=300), rounds=3, **options)
    assert (run.state, run.to_dict()["mlflow_run"]) == ("completed", None)
    assert f"`gbdtlaunch status {run.id}` tries again" in caplog.text

    mlflow_proxy.is_down, mlflow_proxy.lost_answers = False, {"runs/log-batch"}
    askers = []
    for name in ("first", "second"):
        monkeypatch.setenv("GBDTLAUNCH_HOME", str(Path(name).absolute()))
        command = [*COMMAND, "status", run.id, "--to", minio.root, "--json"]
        askers.append(subprocess.Popen(command, stdout=subprocess.PIPE))
    answers = [json.loads(asker.communicate()[0])["mlflow_run"] for asker in askers]

    [logged] = experiment.runs()
    assert not mlflow_proxy.lost_answers
    assert answers == [logged.info.run_id] * 2
    assert [step for step, _ in experiment.history(logged, "train-logloss")] == [1, 2, 3]
    monkeypatch.setenv("GBDTLAUNCH_HOME", str(Path("third").absolute()))
    [listed] = cli_json("runs", "--to", minio.root)["runs"]
    assert listed["mlflow_run"] == logged.info.run_id

    requests = len(mlflow_proxy.headers)
    assert run.wait().to_dict()["mlflow_run"] == logged.info.run_id
    assert len(mlflow_proxy.headers) == requests


@pytest.mark.slow
def test_a_search_on_sagemaker_goes_to_the_server_of_an_arn_with_its_trials_and_cost(
    experiment, mlflow_proxy, aws, monkeypatch
):
    monkeypatch.setenv("SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT", mlflow_proxy.uri)
    experiment.client.create_experiment(experiment.name, f"{aws.root}/mlflow")  # as SageMaker's
    search = gbdtlaunch.tune(
        dataset_for(rows=300, validation=0.2),
        trials=2,
        rounds=3,
        space={"eta": [0.3, 0.5]},
        **{"backend": "sagemaker", "stack": "gbdt", "price": 3.6, "yes": True},
        **{"mlflow": ARN, "experiment": experiment.name},
    )

    document = search.to_dict()
    parent = experiment.client.get_run(document["mlflow_run"])
    assert parent.data.metrics["cost_usd"] == document["cost_usd"] > 0
    assert float(parent.data.params["eta"]) == search.best_params["eta"]
    assert experiment.artifacts(parent) == {"model", "report.html", "config.yaml", "search"}
    children = experiment.children_of(parent.info.run_id)
    assert len(experiment.runs()) == 3
    assert {float(c.data.params["eta"]): c.data.metrics[document["metric"]] for c in children} == {
        trial["params"]["eta"]: trial["value"] for trial in search.trials
    }
    for headers in mlflow_proxy.headers:
        assert headers["x-mlflow-sm-tracking-server-arn"] == ARN
        assert "/us-east-1/sagemaker-mlflow/aws4_request" in headers["Authorization"]


@pytest.mark.slow
def test_the_points_of_a_sweep_are_its_children_even_if_an_answer_is_lost(experiment, mlflow_proxy):
    mlflow_proxy.lost_answers = {"runs/create"}
    options = {"mlflow": mlflow_proxy.uri, "experiment": experiment.name, "rounds": 2}
    study = gbdtlaunch.sweep(dataset_for(rows=300), instances=[1, 2], **options)

    document = study.to_dict()
    children = experiment.children_of(document["mlflow_run"])
    assert not mlflow_proxy.lost_answers
    assert len(experiment.runs()) == 3
    assert {child.info.run_id: int(child.data.params["instances"]) for child in children} == {
        point["mlflow_run"]: point["instances"] for point in document["points"]
    }
    parent = experiment.client.get_run(document["mlflow_run"])
    assert experiment.artifacts(parent) == {"report.html", "results.csv", "config.yaml"}


@pytest.mark.slow
def test_a_resumed_run_adds_to_its_mlflow_run_and_a_deleted_one_stays_deleted(experiment):
    def entry(status, rounds, instances):
        metrics = [Metric("loss", step, 1 / step) for step in range(1, rounds + 1)]
        fields = {"key": "run", "name": "run", "started": 0, "ended": 1, "owner": None}
        params = {"instances": instances}
        return Entry(**fields, status=status, ending=status, params=params, metrics=metrics)

    with patch.dict(os.environ):
        server = Server(experiment.client.tracking_uri, experiment.name)
        server.log(entry("KILLED", 2, "1"))
        server.log(entry("FINISHED", 4, "2"))
        [logged] = experiment.runs()
        assert logged.info.status == "FINISHED"
        assert [step for step, _ in experiment.history(logged, "loss")] == [1, 2, 3, 4]
        assert logged.data.tags["gbdtlaunch.resumed.instances"] == "2"

        experiment.client.delete_run(logged.info.run_id)
        server.log(entry("FAILED", 5, "2"))
        assert not experiment.runs()


@pytest.mark.slow
def test_the_attempts_under_a_name_share_one_mlflow_run_and_store_no_password(
    experiment, mlflow_proxy, workspace, monkeypatch
):
    uri = mlflow_proxy.uri.replace("//", "//nightly:sesame@")
    options = {"name": "nightly", "rounds": 2, "mlflow": uri, "experiment": experiment.name}
    dataset, crash = dataset_for(rows=300), b'{"state": "failed", "reason": "a worker crashed"}'
    with monkeypatch.context() as patched, pytest.raises(gbdtlaunch.RunFailed):  # noqa: PT012
        patched.setattr(LocalScheduler, "submit", lambda self: self.files.write(OUTCOME, crash))
        gbdtlaunch.train(dataset, **options)
    assert [each.info.status for each in experiment.runs()] == ["FAILED"]

    gbdtlaunch.train(dataset, **options)
    requests, run = len(mlflow_proxy.headers), gbdtlaunch.train(dataset, **options)
    assert len(mlflow_proxy.headers) == requests
    [logged] = experiment.runs()
    assert (logged.info.run_id, logged.info.status) == (run.to_dict()["mlflow_run"], "FINISHED")
    assert logged.data.tags["gbdtlaunch.name"] == "nightly"
    assert "sesame" not in (workspace / "names/nightly.json").read_text()


def test_the_hook_starts_a_logger_for_a_run_whose_launcher_started_none(monkeypatch):
    started = []
    monkeypatch.setattr("gbdtlaunch.runs.plan.track", lambda files, record: None)
    monkeypatch.setattr(tracking, "start_logger", lambda files, records: started.append(files.id))
    run = gbdtlaunch.train(dataset_for(rows=100), rounds=1, mlflow=NOWHERE, detach=True)
    run.follow()
    assert gbdtlaunch.Run(run.id).state == "completed"
    assert started == [run.id]


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"experiment": "churn"}, "--experiment"),
        ({"mlflow": NOWHERE, "experiment": " "}, "--experiment"),
        ({"mlflow": "postgresql://user:sesame@127.0.0.1/mlflow"}, "--mlflow"),
        ({"mlflow": "http://user:sesame/2@127.0.0.1"}, "--mlflow"),
        ({"mlflow": f"{NOWHERE}?token=sesame"}, "--mlflow"),
        ({"mlflow": ARN.replace("mlflow-tracking-server", "endpoint")}, "--mlflow"),
        ({"vary": {"mlflow": [NOWHERE, "http://user:sesame@127.0.0.1"]}}, "--vary cluster.mlflow"),
    ],
)
def test_bad_options_are_refused_before_sharding_and_quote_no_password(options, place, workspace):
    error = refusal(gbdtlaunch.sweep, write("1,5\n0,6\n"), instances=[1], **options)
    assert error.place == place
    assert "sesame" not in str(error)
    assert not list(workspace.glob("datasets/*"))


@pytest.mark.parametrize(("uri", "extra"), [(NOWHERE, "[mlflow]"), (ARN, "[sagemaker-mlflow]")])
def test_a_missing_extra_is_named_before_training(uri, extra, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    assert extra in refusal(gbdtlaunch.train, write("1,5\n0,6\n"), mlflow=uri).remedy


@given(st.text(st.sampled_from("ab1:/@?#%[] \\")))
def test_whatever_a_password_holds_it_is_taken_out_or_refused_unquoted(text):
    try:
        uri = read_tracking_uri(f"http://user:{text}sesame@127.0.0.1:9/mlflow/")
    except gbdtlaunch.Refused as error:
        uri = str(error)
    else:
        assert uri == f"{NOWHERE}/mlflow"
        assert credentials_for(uri)[1].endswith("sesame")
    assert "sesame" not in uri


def test_a_metric_keeps_its_name_where_mlflow_allows_it():
    names = ["validation-logloss", "train-ndcg@10-", "train-tweedie-nloglik@1.5"]
    expected = ["validation-logloss", "train-ndcg_at_10-", "train-tweedie-nloglik_at_1.5"]
    assert list(map(mlflow_name, names)) == expected
