"""Write a model as an archive that AWS's image serves, and give the arguments of CreateModel."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....common import text
from ....common.aws import Account, AwsError
from ....common.bundle import Bundle
from ....common.console import announce
from ....common.errors import Refused
from ....common.text import dotted
from ....config.spec import ClusterSpec, Spec
from ....data.preprocess.steps.prepared import check_prepared
from ....runtime.objectives.base import Objective
from ....store import open_storage, workspace
from ....store.overwriting import check_output, check_unowned
from ....store.run_store import RunStore
from ....store.s3 import S3Prefix, is_s3
from ..account.defaults import Defaults, check_bucket
from ..account.network import check_hosting_vpc
from ..images import VERSIONS, Image, image_for
from ..limits import check_limits
from ..request import JOB_PREFIX, network_settings
from ..training.script import OFFLINE

if TYPE_CHECKING:
    from ....models.predicting.predictor import Predictor

_ARCHIVE = "model.tar.gz"
# No bucket can have this name, so CreateModel fails at once if it is left in.
_NOT_UPLOADED = f"s3://YOUR_BUCKET/{_ARCHIVE}"
_DEFAULT_REGION = "us-east-1"
_AWS_TAG = re.compile(r"/sagemaker-xgboost:(\d+)\.(\d+)-(\d+)")
_ANOTHER_NAME = "Give --out another name."


@dataclass(frozen=True, repr=False)
class Export(text.ShownAsFacts):
    """Where the `archive` is, and the `request` that makes a SageMaker model of it."""

    archive: str
    request: dict[str, Any]
    notices: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch export --json` prints."""
        return {"archive": self.archive, "request": self.request, "notices": self.notices}

    def facts(self) -> dict[str, str]:
        return {"Archive": self.archive, "Image": self.request["PrimaryContainer"]["Image"]}

    def __str__(self) -> str:
        return (
            f"CreateModel's request:\n{json.dumps(self.request, indent=2)}\n\n{super().__str__()}"
        )

    def __repr__(self) -> str:
        return f"<Export to {self.archive}>"


@dataclass(frozen=True, repr=False)
class Package:
    """An archive that has been checked but not yet written, and CreateModel's request for it."""

    predictor: "Predictor"
    bundle: Bundle
    request: dict[str, Any]
    account: Account
    kms_key: str | None
    notices: list[str]

    def write(self, target: str) -> None:
        folder, _, name = target.rpartition("/")
        storage = open_storage(folder or "/", self.account, self.kms_key)
        try:
            storage.write(name, self.bundle.tar_gz())
        except OSError as error:
            cause = f"the archive could not be written ({error.strerror or error})"
            remedy = "Give --out a file in a folder with room, that you may write to."
            raise Refused(cause, target, remedy) from error


def export_model(model_file: Path, out: str, spec: Spec, store: RunStore) -> Export:
    """Check the model and the options, and then write the archive. Nothing else is written."""
    target = archive_target(out, model_file)
    package = package_model(model_file, target, spec, store)
    package.write(target)
    announce(package.notices)
    return Export(target, package.request, package.notices)


def package_model(model_file: Path, target: str, spec: Spec, store: RunStore) -> Package:
    """Check that the image can serve the model from `target`, and build its archive in memory."""
    from botocore.session import get_session

    from ....models.loading import open_model  # these load XGBoost
    from ....models.serving import archive
    from ....runtime.model_file.stored_answers import saved_by

    if spec.data.steps:
        remedy = "Apply them in the client, and export with prepared=True."
        raise Refused("an endpoint cannot run Python steps", "steps", remedy)
    cluster, notices = spec.cluster, list[str]()
    predictor = open_model(model_file, store=store)
    check_prepared(
        predictor.about.encoding,
        spec.data,
        remedy="If the endpoint will be sent rows that have been through them, add --prepared.",
    )
    content = archive.model_content(model_file, predictor)
    account = _account(cluster, target, notices)
    defaults = Defaults(account, cluster.stack)
    cluster = defaults.for_model(cluster)
    notices += check_hosting_vpc(cluster, account if is_s3(target) else None)
    image = image_for(cluster.image_version, account.region)
    _check_objective(image, predictor.objective)
    _check_image(image, saved_by(content), notices)

    environment = {
        "SAGEMAKER_PROGRAM": archive.PROGRAM,
        "SAGEMAKER_SUBMIT_DIRECTORY": "/opt/ml/model/code",
    }
    request: dict[str, Any] = {
        "ModelName": JOB_PREFIX + predictor.about.run,
        "PrimaryContainer": {
            "Image": image.uri,
            "ModelDataUrl": target if is_s3(target) else _NOT_UPLOADED,
            "Environment": environment | OFFLINE,
        },
        **network_settings(cluster),
    }
    if role := cluster.role or _default_role(defaults, target, notices):
        request["ExecutionRoleArn"] = role
    notices += defaults.notices
    if cluster.tags:
        request["Tags"] = [{"Key": key, "Value": value} for key, value in cluster.tags.items()]
    check_limits(request, get_session().get_service_model("sagemaker"), "CreateModel")
    if not is_s3(target):
        notices.append("SageMaker reads the archive from S3: upload it, and set ModelDataUrl.")
    bundle = archive.bundle(content, predictor)
    return Package(predictor, bundle, request, account, cluster.kms_key, notices)


def archive_target(out: str, model_file: Path) -> str:
    """The archive's absolute path or URI. In a folder or a bucket, it gets the usual name."""
    if "://" in out and not is_s3(out):
        remedy = f"Give --out a file, or a place such as s3://bucket/{_ARCHIVE}."
        raise Refused("--out is neither a file nor in S3", out, remedy)
    is_folder = out.count("/") == 2 if is_s3(out) else workspace.absolute(out).is_dir()
    if is_folder or out.endswith("/"):
        out = f"{out.rstrip('/')}/{_ARCHIVE}"
    if not out.endswith(".tar.gz"):
        remedy = f"End the name in .tar.gz, or in / for {_ARCHIVE} in that folder."
        raise Refused("SageMaker takes a model only as a .tar.gz", out, remedy)
    if not is_s3(out):
        path = workspace.absolute(out)
        check_output(path, [model_file], _ANOTHER_NAME)
        return str(path)
    check_unowned(out, out, _ANOTHER_NAME)
    return out


def _account(cluster: ClusterSpec, target: str, notices: list[str]) -> Account:
    """An account with a region, as the image's URI has one. A local archive needs no keys."""
    account = Account(cluster.profile, cluster.region)
    if not account.session.region_name:
        region = _DEFAULT_REGION
        if is_s3(target):
            region = S3Prefix(target, account).region()
        notices.append(f"No AWS region is set, so the request is for {region}; see --region.")
        return Account(cluster.profile, region)
    if is_s3(target):
        try:
            check_bucket(account, target, "the model would be served")
        except AwsError as error:
            if not error.is_denial:
                raise
            notices.append(f"The bucket's region was not checked: {error.cause}")
    return account


def _check_objective(image: Image, objective: Objective) -> None:
    if (offered := _xgboost_of(image)) and offered < objective.since:
        cause = f"{objective.name} requires an image with XGBoost {dotted(objective.since)}"
        remedy = "Give --image-version the URI of an image that has it, or use --format mlflow."
        raise Refused(cause, f"--image-version {image.uri.rpartition(':')[2]}", remedy)


def _check_image(image: Image, needed: tuple[int, ...], notices: list[str]) -> None:
    """Refuse an image older than the model: it would load the model, and predict wrongly."""
    offered, place = _xgboost_of(image), f"--image-version {image.uri.rpartition(':')[2]}"
    if offered is None:
        notices.append(
            f"The image is not one of AWS's versions. It needs XGBoost {dotted(needed)} or newer, "
            "and the archive checks its stored answers there."
        )
    elif offered < needed:
        newest = VERSIONS[0]
        remedy = f"Use --image-version {newest}."
        if (most := _numbers(newest)) < needed:
            remedy = (
                f"Install xgboost=={dotted(most)} and train again, or give --image-version "
                "the URI of an image with a newer one."
            )
        cause = f"XGBoost {dotted(needed)} saved the model, and the image's is older"
        raise Refused(f"{cause}, so it could answer with wrong numbers", place, remedy)
    elif offered < (3,):
        cause = "the archive's code needs the packages of an image from 3.0-5 on"
        raise Refused(cause, place, f"Use --image-version {VERSIONS[0]}.")


def _xgboost_of(image: Image) -> tuple[int, ...] | None:
    """From 3.0-5 on, AWS's tag is XGBoost's version."""
    if tag := _AWS_TAG.search(image.uri):
        return tuple(map(int, tag.groups()))
    return _numbers(image.version) if image.is_known else None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _default_role(defaults: Defaults, target: str, notices: list[str]) -> str | None:
    if (stack := defaults.stack) and is_s3(target) and not target.startswith(f"{stack.root}/runs/"):
        remedy = f"Put the archive under {stack.root}/runs/, or give a --role that can read it."
        raise Refused("the stack's role cannot read models here", target, remedy)
    try:
        return defaults.role()
    except Refused:
        notices.append("The request lacks ExecutionRoleArn: add it, or give --role or --stack.")
        return None
