"""The model that a job leaves in S3."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....common import machine
from ....common.aws import Account
from ....models.metadata import is_too_new
from ....models.tarball import ARTIFACT, NoModel, read_member
from ....runtime.refit import ATTRIBUTE as REFIT_ATTRIBUTE
from ....runtime.run_directory import BEFORE_REFIT, RunDirectory
from ....runtime.supervise.sagemaker import STATUS_FILE
from ....runtime.util.files import write_atomically
from ....store.s3 import S3Prefix
from .status import JobContext

CONVERT = (
    "The model is in XGBoost's old binary format, which 3.1 and later cannot load. To convert it, "
    "install xgboost==3.0.5 in another environment and run "
    "xgboost.Booster(model_file='xgboost-model').save_model('model.ubj')."
)
UPGRADE = (
    "The installed XGBoost 3.0 would misread this model's intercept, so it is kept as it came. "
    "Load it with XGBoost 3.1 or later."
)
_CORRECTED_MODEL = "model-corrected.ubj"


@dataclass(frozen=True)
class FetchedModel:
    name: str  # in the run's folder
    rounds: int | None
    notice: str | None = None
    thresholds_checked: bool = True


def fetch_model(
    account: Account, uri: str, folder: Path, context: JobContext, is_builtin: bool
) -> FetchedModel:
    content = _member(account, uri, ARTIFACT, folder)
    if not content.startswith(b"{"):
        write_atomically(folder / ARTIFACT, content)
        return FetchedModel(ARTIFACT, None, CONVERT)

    machine.require_xgboost()
    import xgboost

    from ....runtime.model_file.stored_answers import MisreadModel, check_answers

    try:
        model = xgboost.Booster(model_file=bytearray(content))
    except xgboost.core.XGBoostError as error:
        raise NoModel(f"XGBoost {xgboost.__version__} cannot load the model at {uri}") from error
    if model.num_features() != context.features:
        raise NoModel(f"the model has {model.num_features()} features, not {context.features}")
    if is_too_new(content):
        write_atomically(folder / ARTIFACT, content)
        return FetchedModel(ARTIFACT, None, UPGRADE)
    try:
        check_answers(model)
    except MisreadModel as misread:
        write_atomically(folder / ARTIFACT, content)
        return FetchedModel(ARTIFACT, None, f"{misread}. The model is kept as it came.")
    directory = RunDirectory(folder)
    if REFIT_ATTRIBUTE in context.model_attributes:
        _fetch_before_refit(account, uri, directory)
    as_ubjson = content if content.startswith(b"{L") else bytes(model.save_raw("ubj"))
    write_atomically(
        directory.model, _with_metadata(as_ubjson, uri, directory, context, is_builtin)
    )
    return FetchedModel(directory.model.name, model.num_boosted_rounds())


def _fetch_before_refit(account: Account, model_uri: str, directory: RunDirectory) -> None:
    """Only the report and the profile use that model, and both can do without it."""
    with suppress(NoModel):
        content = _member(account, _output_uri(model_uri), BEFORE_REFIT, directory.folder)
        write_atomically(directory.before_refit, content)
        directory.attach_id_tables()


def _with_metadata(
    content: bytes, uri: str, directory: RunDirectory, context: JobContext, is_builtin: bool
) -> bytes:
    """The model with its names, encodings and profile, still in the format of the image's XGBoost.

    The installed XGBoost would save it in its own, which the image may be too old to serve.
    """
    from ....models.categories import category_names  # these load XGBoost
    from ....models.description import ATTRIBUTE, ID_TABLES_ATTRIBUTE, Description
    from ....models.thresholds import correct_document
    from ....runtime.model_file.categories import add_categories, forest_of
    from ....runtime.profile.fitting import with_profile
    from ....runtime.util import ubjson

    document = ubjson.loads(content)
    learner = document["learner"]
    if context.padded:  # no tree splits on the last feature
        trees = [tree["tree_param"] for tree in forest_of(document)["trees"]]
        for section in (learner["learner_model_param"], *trees):
            section["num_feature"] = str(context.features - 1)
    if is_builtin:
        correct_document(document)
    learner["feature_names"] = context.feature_names or []
    learner["attributes"] |= context.model_attributes
    if directory.id_tables.exists():
        learner["attributes"][ID_TABLES_ATTRIBUTE] = directory.id_tables.read_text()
    schema = Description.of(learner["attributes"].get(ATTRIBUTE), uri).encoding
    add_categories(document, schema.category_counts, category_names(schema))
    before = directory.before_refit.read_bytes() if directory.before_refit.exists() else None
    return bytes(with_profile(ubjson.dumps(document), directory.sample, before))


def corrected_copy(model: Path) -> Path:
    """A copy of a built-in model that was stored uncorrected, with its thresholds corrected."""
    copy = model.with_name(_CORRECTED_MODEL)
    if not copy.exists():
        machine.require_xgboost()
        import xgboost

        from ....models.thresholds import correct_thresholds

        stored = xgboost.Booster(model_file=bytearray(model.read_bytes() or b"?"))
        write_atomically(copy, correct_thresholds(stored).save_raw("ubj"))
    return copy


def fetch_reports(account: Account, model_uri: str, folder: Path) -> Any:
    """The workers' reports that our supervisor left beside the model, or None."""
    try:
        return json.loads(_member(account, _output_uri(model_uri), STATUS_FILE, folder))
    except (NoModel, ValueError):
        return None


def _output_uri(model_uri: str) -> str:
    return f"{model_uri.rpartition('/')[0]}/output.tar.gz"


def _member(account: Account, uri: str, member: str, folder: Path) -> bytes:
    prefix, _, name = uri.rpartition("/")
    source = S3Prefix(prefix, account)
    if name not in source.listing(""):
        raise NoModel(f"there is nothing at {uri}")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source.download(name, archive := Path(scratch, "archive"))
        return read_member(archive, uri, member)
