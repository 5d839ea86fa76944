"""Plans and submits a table job. Planning reads AWS where it can, and never writes to it.

It is a training job, not a processing job: that needs no quota or right that `train` does not.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ....common import text
from ....common.aws import Account, AwsError
from ....common.errors import Problem, Refused, refuse
from ....config.spec import ClusterSpec
from ....data.sources.files import File
from ....store import workspace
from ....store.s3 import S3Prefix, is_s3
from .. import budget
from ..account.defaults import NEEDS_ROOT, Defaults
from ..account.instances import DEFAULT_INSTANCE_TYPE, InstanceType, check_instance_type
from ..account.network import check_vpc
from ..account.prices import find_price
from ..account.quotas import read_quotas
from ..api import TrainingJob
from ..images import image_for
from ..limits import check_limits
from ..request import JOB_PREFIX, base_request, channel, checked_volume
from . import shipping, tls
from .record import MODEL, TASK, TableJobRecord, Task, Verb

_IMAGE = "3.2-0"  # it has Python 3.12; 3.0-5 has 3.10
_SPARE_GB = 30
# Guesses at how many times larger a file is as CSV.
_EXPANSION = {".gz": 10, ".zst": 10, ".bz2": 10, ".parquet": 5, ".arrow": 3, ".feather": 3}


class TableJobLauncher:
    """`predict` writes the folder `scores`, and `shard` writes `shards` files under the root."""

    def __init__(
        self,
        verb: Verb,
        given: ClusterSpec,
        to: str | None,
        files: Sequence[File],
        scores: str | None = None,
        shards: int | None = None,
    ) -> None:
        self._account = account = Account(given.profile, given.region)
        self._kind = kind = InstanceType(given.instance_type or DEFAULT_INSTANCE_TYPE)
        self._image = image_for(given.image_version, account.region)
        check_instance_type(account, kind.name)
        self._defaults = defaults = Defaults(account, given.stack)
        asked, given = given, defaults.for_training_job(given)
        refuse(list(self._problems(given, asked)))
        check_vpc(given)
        self._encryption = defaults.encryption(given, kind)

        role, root = given.role or self._default_role(given), to or defaults.root()
        if not is_s3(root):
            raise Refused(*NEEDS_ROOT)
        self.root = S3Prefix(root, account, given.kms_key)
        hosts, output = given.workers or 1, scores or self.root.uri("datasets/")
        self._price, why_unpriced = find_price(account, kind.name, given.price)
        filled = {"region": account.region, "role": role, "instance_type": kind.name}
        cluster = given.model_copy(update={**filled, "instances": hosts, "spot": None})
        runtime = budget.runtime_limit(cluster, self._price, hosts, why_unpriced)
        cluster = cluster.model_copy(update={"max_runtime": runtime})
        self.max_cost_usd = budget.worst_case(self._price, hosts, runtime)

        name = workspace.new_id(verb)
        request = self._request(name, cluster, _volume_gb(files, hosts, kind.vcpus, shards))
        notices = [
            *budget.price_notices(cluster, self._price, why_unpriced),
            *self._checked_account(cluster, runtime, request),
            *self._notices(given, runtime, files, scores),
        ]
        self._table_bytes = sum(file.size for file in files)
        self.record = TableJobRecord(
            id=name,
            verb=verb,
            cluster=cluster,
            storage=self.root.uri(f"runs/{name}"),
            output=output,
            usd_per_hour=self._price and self._price.usd_per_hour,
            request=request,
            notices=defaults.notices + notices,
        )

    def _problems(self, cluster: ClusterSpec, asked: ClusterSpec) -> Iterator[Problem]:
        """`asked` has the user's options alone, without those of the SageMaker SDK's config."""
        if self._image.version != _IMAGE:
            cause = "the image's Python is too old for gbdtlaunch, which needs 3.11 or newer"
            yield Problem(cause, f"--image-version {cluster.image_version}", f"Use {_IMAGE}.")
        if self._kind.has_accelerator:
            place = f"--instance-type {self._kind.name}"
            yield Problem("reading a table uses no GPU", place, "Use a type such as ml.m5.xlarge.")
        if cluster.network_isolation:
            cause = "the hosts read and write S3 themselves, which isolation forbids"
            remedy = "Use --subnets with an S3 endpoint, and no route to the internet."
            place = "--network-isolation"
            if not asked.network_isolation:
                place = "EnableNetworkIsolation in the SageMaker SDK's config"
                remedy = "Use --on local or --on dask, or set it to false in your own config."
            yield Problem(cause, place, remedy)
        if cluster.scheduler:
            yield Problem("the job starts its own scheduler", "--scheduler", "Use --on dask.")

    def _default_role(self, cluster: ClusterSpec) -> str:
        if not (stack := self._defaults.stack):
            return self._defaults.role()
        if not stack.table_role:
            place = f"--stack {cluster.stack}"
            remedy = f"Update it with `gbdtlaunch setup {place}`, or give --role."
            raise Refused("the stack has no role that may shard or score", place, remedy)
        return stack.table_role

    def _checked_account(
        self, cluster: ClusterSpec, runtime: int, request: Mapping[str, Any]
    ) -> Iterator[str]:
        """Refuses a quota or a bucket that cannot work, and tells what could not be checked."""
        try:
            quotas = read_quotas(self._account, self._kind.name, spot=False)
            refuse([*quotas.exceeded(cluster.instances, runtime), *quotas.volume_exceeded(request)])
            yield from quotas.notices()
        except AwsError as error:
            yield f"The account's quotas were not checked: {error.cause}"
        try:
            self._defaults.check_bucket(self.root.location)
        except AwsError as error:
            yield f"The bucket was not checked: {error.cause}"
        stack = self._defaults.stack
        if stack and cluster.role == stack.table_role and self.root.location != stack.root:
            cause = f"the stack's role reaches only datasets/ and runs/ at the top of {stack.root}"
            remedy = "Leave out --to, or give a --role that can use it."
            raise Refused(cause, f"--to {self.root.location}", remedy)

    def _notices(
        self, given: ClusterSpec, runtime: int, files: Sequence[File], scores: str | None
    ) -> Iterator[str]:
        if runtime < budget.uncapped_runtime(given):
            yield (
                f"To stay within {text.dollars(given.max_cost)}, SageMaker ends the job after "
                f"{text.duration(runtime)}, with no result if it has not finished."
            )
        if given.spot:
            yield "This job keeps no checkpoint, so it does not use spot instances."
        if not self._image.is_known:
            yield f"The image is not one of AWS's versions, and is taken for {self._image.version}."
        if (stack := self._defaults.stack) and not given.role:
            uses = {"tables": [file.name for file in files], "scores": [scores] if scores else []}
            for folder, places in uses.items():
                allowed = f"{stack.root}/{folder}/"
                if outside := next((p for p in places if not p.startswith(allowed)), None):
                    yield (
                        f"{outside} is outside {allowed}. The job will fail unless the stack's "
                        "role has been given access to it."
                    )

    def _request(self, name: str, cluster: ClusterSpec, volume_gb: int) -> dict[str, Any]:
        storage, volume_gb = self.root.uri(f"runs/{name}"), checked_volume(volume_gb, self._kind)
        request = base_request(
            JOB_PREFIX + name, cluster, self._image, self._encryption, storage, volume_gb, {}
        )
        # This replaces the image's wrapper, which would run pip and hide why a job failed.
        entry_point = ["python3", "/opt/ml/input/data/code/entry.py"]
        request["AlgorithmSpecification"]["ContainerEntrypoint"] = entry_point
        prefixes = {"code": f"{storage}/code", "wheels": self.root.uri(shipping.wheels_name())}
        request["InputDataConfig"] = [
            channel(each, f"{uri}/", replicated=True) for each, uri in prefixes.items()
        ]
        request["Environment"] = {"TMPDIR": "/tmp"}  # the job's volume, not the system disk
        client = self._account.client("sagemaker", self._account.region)
        check_limits(request, client.meta.service_model)
        return request

    def facts(self) -> dict[str, str]:
        price = self._price
        return {
            "Table": text.size(self._table_bytes),
            "Image": self._image.uri,
            "Ships": ", ".join(["gbdtlaunch", *shipping.requirements()]),
            "Time limit": text.duration(self.record.cluster.max_runtime or 0),
            "Cost": text.worst_case(self.max_cost_usd),
            "Price": f"${price.usd_per_hour:g} an instance-hour, from {price.source}"
            if price
            else "unknown",
        }

    def stage(self, sources: list[str], options: Mapping[str, Any], model: bytes | None) -> None:
        record = self.record
        account = {"region": record.cluster.region, "kms_key": record.cluster.kms_key}
        task = Task(
            verb=record.verb,
            sources=sources,
            options={**options, **account},
            storage=record.storage,
        )
        self._defaults.create_bucket()
        shipping.upload_wheels(self.root.within(shipping.wheels_name()))
        files = {TASK: task.dump(), tls.KEY_FILE: tls.new_key(record.id)}
        files |= {MODEL: model} if model else {}
        shipping.upload_code(self.root.within(f"runs/{record.id}/code"), files)

    def submit(self) -> None:
        """Raises Refused only if it is certain that nothing has started."""
        request = self.record.request
        TrainingJob(self._account, request["TrainingJobName"]).create(request)


def _volume_gb(files: Sequence[File], hosts: int, vcpus: int, shards: int | None) -> int:
    """Room for a host's share of the table twice over, and for the largest file unpacked."""
    sizes = [file.size * _EXPANSION.get(Path(file.name).suffix, 1) for file in files]
    # Each vCPU joins a whole shard on the disk, and Dask may fill one host before the next.
    share = max(1 / hosts, min(vcpus / shards, 1) if shards else 0)
    return _SPARE_GB + math.ceil((2 * share * sum(sizes) + max(sizes)) / 1e9)
