"""The model that a job leaves in S3."""

import tarfile
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from ...aws.account import Account
from ...storage.s3 import S3Prefix
from ...worker.files import write_atomically
from ...worker.store import Store
from .context import Context

ARTIFACT = "xgboost-model"
CONVERT = (
    "The model is in XGBoost's old binary format, which 3.1 and later cannot load. To convert it, "
    "install xgboost==3.0.5 in another environment and run "
    "xgboost.Booster(model_file='xgboost-model').save_model('model.ubj')."
)
_MAX_MODEL_BYTES = 8 * 2**30


class NoModel(Exception):
    """The job succeeded, by SageMaker's account, without leaving a usable model."""


@dataclass(frozen=True)
class Fetched:
    name: str  # in the run's folder
    rounds: int | None


def fetch_model(account: Account, uri: str, folder: Path, context: Context) -> Fetched:
    prefix, _, name = uri.rpartition("/")
    source = S3Prefix(prefix, account)
    if name not in source.listing(""):
        raise NoModel(f"there is no model at {uri}")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source.download(name, archive := Path(scratch, "archive"))
        content = _unpack(archive, uri)
    if not content.startswith(b"{"):
        write_atomically(folder / ARTIFACT, content)
        return Fetched(ARTIFACT, None)

    import xgboost

    try:
        model = xgboost.Booster(model_file=bytearray(content))
    except xgboost.core.XGBoostError as error:
        raise NoModel(f"XGBoost {xgboost.__version__} cannot load the model at {uri}") from error
    if model.num_features() != context.features:
        raise NoModel(f"the model has {model.num_features()} features, not {context.features}")
    model.feature_names = context.feature_names
    model.set_attr(**context.model_attributes)
    write_atomically(Store(folder).model, model.save_raw("ubj"))
    return Fetched(Store(folder).model.name, model.num_boosted_rounds())


def _unpack(archive: Path, uri: str) -> bytes:
    """Read the one member that we want. No path or link in the archive is ever followed."""
    try:
        with tarfile.open(archive) as members:
            for member in members:
                wanted = member.name.removeprefix("./") == ARTIFACT and member.isfile()
                if wanted and 0 < member.size <= _MAX_MODEL_BYTES:
                    file = members.extractfile(member)
                    assert file
                    return file.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise NoModel(f"{uri} is not a whole archive ({error})") from error
    raise NoModel(f"{uri} holds no {ARTIFACT}")
