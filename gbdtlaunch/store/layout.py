"""The names of the files that gbdtlaunch keeps under a root."""

import re
from typing import Literal

Collection = Literal["runs", "studies"]

RUN_RECORD = "run.json"
TABLE_JOB_RECORD = "table-job.json"
SEARCH_RECORD = "search.json"
STUDY_RECORD = "study.json"
# The files that say what a run or study is, and the collection that each is found in.
RECORDS: dict[str, Collection] = {
    RUN_RECORD: "runs",
    TABLE_JOB_RECORD: "runs",
    SEARCH_RECORD: "studies",
    STUDY_RECORD: "studies",
}

CONFIG = "config.yaml"
LAUNCH_LOCK = "launch.lock"  # held from before the record is written until the backend has the job
SUPERVISOR_LOCK = "supervisor.lock"  # held by a local or Dask run's supervisor while it lives
SUPERVISOR_LOG = "supervisor.log"
END_RECORD, END_LOCK = "end.json", "end.lock"
MLFLOW_RECORD, MLFLOW_LOCK = "mlflow.json", "mlflow.lock"
CACHE_RECORD = "bucket.json"  # marks a workspace's folder as the cache of a run in a bucket
RUN_INDEX = "runs/index.json.gz"  # under a root in a bucket
CLEAN_LOCK = "runs/clean.lock"  # under a root in a bucket, held while `clean` checks and deletes
DOWNLOADS = "downloads"  # in the workspace: models that were given as s3:// or as an archive
LOAD_CACHE = "cache"  # in the workspace: what local workers keep from loading each Dataset
EVALUATIONS = "evaluations"  # in the workspace: the reports that `evaluate` was given no path for

_STAMP = r"\d{8}-\d{6}-[0-9a-f]{6}"
_SHARDS = r"(train|validation|factor-\d+/train)/(copy-\d+-)?part-\d{5}\.(csv|f32|sparse|libsvm)"
_DATASET_FILES = rf"(manifest|id-tables|owner)\.json|rejected\.jsonl|sample\.npz|{_SHARDS}"
_RUN_FILES = (
    r"(run|job|tracker|outcome|result|restarts|id-tables)\.json|config\.yaml|sample\.npz"
    r"|(model(-corrected)?|parent)\.ubj|xgboost-model"
    r"|report\.html|(checkpoints/)?checkpoint(-\d+)?\.zip|code/sourcedir\.tar\.gz|launch\.lock"
    r"|(end|mlflow)\.(json|lock)|stop|supervisor\.(lock|log)|workers/\d+\.(json|log)"
    rf"|gbdtlaunch-run-{_STAMP}(-\d+)?(\.log|/output/(model|output)\.tar\.gz)"
    r"|checkpoints/xgboost-checkpoint[\w.]*"
)
_TABLE_JOB_FILES = (
    r"table-(job|result)\.json|code/(sourcedir\.tar\.gz|entry\.py)|launch\.lock|stop"
    r"|(run|end)\.json|end\.lock"
    rf"|gbdtlaunch-(shard|predict)-{_STAMP}(\.log|/output/(model|output)\.tar\.gz)"
)
_STUDY_FILES = (
    r"study\.json|stop|launch\.lock|config\.yaml|report\.html|results\.csv"
    r"|mlflow\.(json|lock)|search\.json|trials\.csv"
    r"|(time|speedup|loss|memory|cost|phases|curves|variants)\.png"
)
_OURS = [
    re.compile(rf"({folder})/({files}|{re.escape(CACHE_RECORD)})")
    for folder, files in [
        (r"datasets/[0-9a-f]{16}", _DATASET_FILES),
        (rf"runs/run-{_STAMP}", _RUN_FILES),
        (rf"runs/(?:shard|predict)-{_STAMP}", _TABLE_JOB_FILES),
        (r"runs/wheels-[0-9a-f]{16}", r"wheels\.txt|[\w.+-]+\.whl"),
        (rf"{DOWNLOADS}/[0-9a-f]{{16}}", r"model\.ubj"),
        (rf"{LOAD_CACHE}/[0-9a-f]{{16}}", r"[0-9a-f]{32}|\.[0-9a-f]{32}\.[\w.-]+"),
        (rf"studies/study-{_STAMP}", _STUDY_FILES),
        (r"endpoints/[a-z0-9-]+", r"endpoint\.(json|lock)|[0-9a-f]{16}/model\.tar\.gz"),
    ]
] + [re.compile(rf"({EVALUATIONS}/evaluation-{_STAMP}\.html)")]


def owner_of(name: str) -> str | None:
    """The item, such as a Dataset or a run, that a file belongs to. None if it is not ours."""
    return next((found[1] for pattern in _OURS if (found := pattern.fullmatch(name))), None)
