"""Write a model as a folder that MLflow loads and serves."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from ..common import text
from ..common.aws import Account
from ..common.errors import Refused
from ..config.spec import Spec
from ..data.preprocess.steps.prepared import check_prepared
from ..store import open_storage, workspace
from ..store.overwriting import check_unowned
from ..store.run_store import RunStore
from ..store.s3 import is_s3

_ANOTHER_FOLDER = "Give --out a new folder, here or in s3://."


@dataclass(frozen=True, repr=False)
class MlflowExport(text.ShownAsFacts):
    """Where the model's `folder` is."""

    folder: str

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch export --format mlflow --json` prints."""
        return {"format": "mlflow", "folder": self.folder, "notices": []}

    def facts(self) -> dict[str, str]:
        serve = f"mlflow models serve -m {quote(self.folder)} --env-manager local"
        return {"Folder": self.folder, "Serve": serve}

    def __repr__(self) -> str:
        return f"<Export to {self.folder}>"


def export_folder(model_file: Path, out: str, spec: Spec, store: RunStore) -> MlflowExport:
    from ..models.loading import open_model  # these load XGBoost
    from ..models.serving.mlflow_model import MLMODEL, model_folder

    if spec.data.steps:
        remedy = "Apply them in the client, and export with prepared=True."
        raise Refused("an exported model cannot run Python steps", "steps", remedy)
    if "://" in out and not is_s3(out):
        raise Refused("an MLflow model must be written to a folder or to S3", out, _ANOTHER_FOLDER)
    target = out.rstrip("/") if is_s3(out) else str(workspace.absolute(out))
    check_unowned(target, target, _ANOTHER_FOLDER)
    cluster = spec.cluster
    storage = open_storage(target, Account(cluster.profile, cluster.region), cluster.kms_key)
    if Path(target).is_file() or storage.listing(""):
        raise Refused("an MLflow model requires a new or empty folder", target, _ANOTHER_FOLDER)
    predictor = open_model(model_file, store=store)
    remedy = "If the model will be sent rows that have been through them, add --prepared."
    check_prepared(predictor.about.encoding, spec.data, remedy=remedy)
    files = model_folder(model_file, predictor).files
    for name in sorted(files, key=MLMODEL.__eq__):  # MLmodel is last, as it marks a whole model
        storage.write(name, files[name])
    return MlflowExport(target)
