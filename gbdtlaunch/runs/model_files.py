"""Turns a model in s3://, or in a model.tar.gz, into a file in the workspace."""

import hashlib
import re
from pathlib import Path

from ..common import machine
from ..common.aws import aws_errors_as_refused
from ..common.errors import Refused
from ..models.tarball import ARTIFACT, NoModel, read_member
from ..runtime.run_directory import MODEL
from ..runtime.util.files import write_atomically
from ..store import workspace
from ..store.layout import DOWNLOADS, RUN_RECORD
from ..store.run_store import RunFiles, RunStore
from ..store.s3 import is_s3
from ..store.s3_run_store import split_location

# A run in a bucket, its model, or the archive that SageMaker wrote for it.
_OF_A_RUN = re.compile(r"(s3://.+/runs/([^/]+))(/|/model\.ubj|/[^/]+/output/model\.tar\.gz)?")
_GZIP = b"\x1f\x8b"


def is_model_file(name: str) -> bool:
    """Whether this names a file or an object, and not a run or a study."""
    return not split_location(name) if is_s3(name) else Path(name).is_file()


def run_that_stored(uri: str, store: RunStore) -> RunFiles | None:
    """The run whose model this is. An earlier release kept its record only in the workspace."""
    if not (parts := _OF_A_RUN.fullmatch(uri)):
        return None
    candidates = store.at(parts[1]), store.at(store.files("runs", parts[2]).location)
    with aws_errors_as_refused():
        return next((files for files in candidates if files.exists(RUN_RECORD)), None)


def download(uri: str, store: RunStore) -> Path:
    """A copy of the model, which is downloaded again only if the object has changed."""
    prefix, _, name = uri.rpartition("/")
    remedy = "Name a model file or a model.tar.gz, as in s3://bucket/prefix/model.ubj."
    if prefix == "s3:/":
        raise Refused("a bucket is not a model", uri, remedy)
    source = store.under(prefix).storage
    with aws_errors_as_refused():
        if not name or not (found := source.listing(name).get(name)):
            raise Refused("there is no such object", uri, remedy)
        if not (copy := _copy_of(f"{uri} {found.stamp}".encode())).exists():
            with workspace.temporary() as scratch:
                source.download(name, path := scratch / "download")
                content = _model_in(path, uri, store) if is_archive(path) else path.read_bytes()
            write_atomically(copy, content)
    return copy


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP)) == _GZIP


def unpack(archive: Path, place: str, store: RunStore) -> Path:
    content = _model_in(archive, place, store)
    if not (copy := _copy_of(content)).exists():
        write_atomically(copy, content)
    return copy


def run_with_id_tables(model: Path, store: RunStore) -> str | None:
    """The id of the model's run, if the model needs id tables and lacks them."""
    machine.require_xgboost()
    from ..models.description import ID_TABLES_ATTRIBUTE
    from ..models.loading import open_booster  # loads XGBoost

    booster, about = open_booster(model, store=store)
    needs_tables = any(column.is_id for column in about.encoding.inputs)
    return about.run if needs_tables and not booster.attr(ID_TABLES_ATTRIBUTE) else None


def _model_in(archive: Path, place: str, store: RunStore) -> bytes:
    try:
        content = read_member(archive, "it", ARTIFACT)
    except NoModel as fault:
        remedy = "Name the model.tar.gz of a training job, or one that `export` wrote."
        raise Refused(str(fault), place, remedy) from None
    if b"gbdtlaunch" in content:
        return content
    with aws_errors_as_refused():
        run = _run_with_archive(archive, store)
        if whole := run and run.read(MODEL):
            return whole
    cause = "the model in this archive does not record its columns and encodings"
    remedy = "Give the run's id, or name the run's bucket with --to or --stack."
    if run:
        remedy = f"Give {run.location}, whose model is then collected."
    raise Refused(cause, place, f"The built-in algorithm's archive never does. {remedy}")


def _run_with_archive(archive: Path, store: RunStore) -> RunFiles | None:
    """The run in the shared store whose job wrote these very bytes."""
    if not (shared := store.shared) or shared.storage.local_path:
        return None
    size = archive.stat().st_size
    for name, found in shared.storage.listing("runs/").items():
        is_alike = found.size == size and name.endswith("/output/model.tar.gz")
        if is_alike and shared.storage.read(name) == archive.read_bytes():
            return run_that_stored(shared.storage.uri(name), store)
    return None


def _copy_of(identity: bytes) -> Path:
    return workspace.home() / DOWNLOADS / hashlib.sha256(identity).hexdigest()[:16] / MODEL
