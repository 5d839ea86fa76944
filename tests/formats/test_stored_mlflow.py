from pathlib import Path

from gbdtlaunch.config.spec import ClusterSpec
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.runs.tracking import MlflowRecord, mlflow_run


def test_a_stored_record_names_mlflows_run_and_what_it_holds():
    files = open_store().at(Path(__file__).with_name("mlflow"))
    cluster = ClusterSpec(mlflow="http://127.0.0.1:9")
    assert mlflow_run(files, cluster) == "f10e2450f9c3468b9d93a10a733cb20f"
    assert MlflowRecord.of(files).ending == "9a96dc0d67df0e4f"
