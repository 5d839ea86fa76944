"""Plans and submits training jobs. Planning reads AWS where it can, and never writes to it."""

from collections.abc import Iterator
from pathlib import Path

from ... import text
from ...aws.account import Account, AwsError
from ...aws.instances import InstanceType, check_instance_type
from ...aws.prerequisites import DEFAULT_INSTANCE_TYPE, NEEDS_ROLE, NEEDS_ROOT, check_bucket
from ...aws.prices import find_price
from ...aws.quotas import read_quotas
from ...aws.stack import read_stack
from ...config.spec import Spec
from ...data import transfer
from ...data.dataset import Dataset
from ...errors import Refused, refuse
from ...planning.order import Order
from ...planning.settings import Settings
from ...runs import model
from ...runs.record import RunRecord
from ...storage import workspace
from ...storage.s3 import S3Prefix, is_s3
from ..base import Draft
from . import algorithm, budget
from .api import TrainingJob
from .context import Context
from .images import image_for
from .limits import check_limits
from .request import build_request


class SageMakerLauncher:
    billed = True

    def __init__(self, spec: Spec, settings: Settings, account: Account) -> None:
        given, most = spec.cluster, max(spec.instance_counts)
        self._account, self.folder = account, workspace.home()
        self._image = image_for(given.image_version, account.region)
        self._kind = InstanceType(given.instance_type or DEFAULT_INSTANCE_TYPE)
        check_instance_type(account, self._kind.name)
        refuse(list(algorithm.hardware_problems(settings, self._image.version, self._kind)))
        if bool(given.subnets) != bool(given.security_groups):
            raise Refused("a VPC needs subnets and security groups", "--subnets", "Give both.")

        stack = read_stack(account, given.stack) if given.stack else None
        self.to = spec.data.to or (stack.root if stack else None)
        if not (role := given.role or (stack and stack.role)):
            raise Refused(*NEEDS_ROLE)
        if self.to and not is_s3(self.to):
            raise Refused(*NEEDS_ROOT)

        self._price = find_price(account, self._kind.name, given.price)
        filled = {"region": account.region, "role": role, "instance_type": self._kind.name}
        filled["image_version"] = given.image_version or self._image.version
        all_instances = sum(spec.instance_counts) * len(spec.factors)
        self._runtime = budget.runtime_limit(
            given.model_copy(update=filled), self._price, all_instances
        )
        limits = {"max_runtime": self._runtime, "threads": settings.threads}
        self.cluster = given.model_copy(update={**filled, **limits})

        self._notices = list(self._cautions(given.max_runtime))
        self._staged: set[int] = set()
        self.instances_at_once: int | None = None
        try:
            quotas = read_quotas(account, self._kind.name, bool(given.spot))
        except AwsError as error:
            self._notices.append(f"The account's quotas were not checked: {error.cause}")
        else:
            refuse(list(quotas.exceeded(most, self._runtime)))
            self.instances_at_once = quotas.instances_at_once

    def _cautions(self, asked_runtime: int | None) -> Iterator[str]:
        cluster, image = self.cluster, self._image
        if self._price is None:
            yield f"The price of {self._kind.name} is unknown here; --price gives it."
        if cluster.max_cost and self._runtime != asked_runtime:
            yield (
                f"To stay within {text.dollars(cluster.max_cost)}, SageMaker ends a job after "
                f"{text.duration(self._runtime)}, with no model if it has not finished."
            )
        if cluster.spot:
            yield (
                "After a spot interruption the built-in algorithm starts again from round 0, "
                "and the time so far is lost and billed."
            )
        if self._kind.has_accelerator:
            yield "tree_method is sent as gpu_hist, so that the GPU is used."
        if not image.is_known:
            yield f"The image is not one of AWS's versions, and is held to {image.version}'s rules."
        if image.version < "2":
            yield f"Image {image.version} saves a model that XGBoost 3.1 and later cannot load."
        if image.version == "3.0-5":
            yield (
                "Image 3.0-5 gets no more patches, and fails if one host finishes loading "
                "10 s after the first."
            )

    def accept(self, dataset: Dataset) -> Dataset:
        if dataset.task == "ranking":
            cause = (
                "the built-in algorithm reads no groups from CSV, and would rank all rows as one"
            )
            raise Refused(cause, "--group", "Train this Dataset with --backend local.")
        on_s3 = is_s3(dataset.location)
        if not (root := self.to or (on_s3 and dataset._root)):
            raise Refused(*NEEDS_ROOT)
        self._root = S3Prefix(root, self._account, self.cluster.kms_key)
        self.to = self._root.location
        location = dataset.location if on_s3 else self._root.uri(f"datasets/{dataset.id}")
        self._data = S3Prefix(location, self._account, self.cluster.kms_key)
        self._to_upload = 0 if on_s3 else sum(shard.bytes for shard in dataset._manifest.shards)
        try:
            for prefix in {each.bucket: each for each in (self._root, self._data)}.values():
                check_bucket(self._account, prefix.location)
            if not on_s3:
                self._to_upload = transfer.missing_bytes(self._data, dataset._manifest)
        except AwsError as error:
            self._notices.append(f"The bucket was not checked: {error.cause}")
        return dataset

    def inexact_metrics(self, settings: Settings) -> list[str]:
        return algorithm.inexact_metrics(settings)

    def draft(self, order: Order) -> Draft:
        request = build_request(order, self._image, self._data.location, self._root.location)
        client = self._account.client("sagemaker", self._account.region)
        check_limits(request, client.meta.service_model)
        manifest, hosts = order.dataset._manifest, order.cluster.instances
        cost = budget.worst_case(self._price, hosts, self._runtime)
        facts = {
            "Image": self._image.uri,
            "Upload": text.size(self._to_upload) if self._to_upload else "nothing",
            "Time limit": text.duration(self._runtime),
            "Cost": text.worst_case(cost),
        }
        if self._price:
            facts["Price"] = (
                f"${self._price.usd_per_hour:g} an instance-hour, from {self._price.source}"
            )
        context = Context(
            usd_per_hour=self._price and self._price.usd_per_hour,
            rows=sum(map(order.training_channel().rows_of, range(hosts))),
            features=len(manifest.features),
            feature_names=model.feature_names(manifest),
            model_attributes=model.attributes(manifest, order.run, order.settings.params),
        )
        notices = self._notices + list(_data_cautions(order))
        return Draft(
            request, self._data.location, False, cost, notices, facts, context.model_dump()
        )

    def stage(self, order: Order) -> None:
        manifest, factor = order.dataset._manifest, order.cluster.factor
        if not self._staged and not is_s3(order.dataset.location):
            transfer.upload(order.dataset, self._data)
        if not self._staged:
            Dataset._at(self._data.location, self._account).verify()
        if factor not in self._staged:
            transfer.scale(self._data, manifest, factor)
        self._staged.add(factor)

    def submit(self, folder: Path, record: RunRecord) -> None:
        TrainingJob(self._account, record.request["TrainingJobName"]).create(record.request)


def _data_cautions(order: Order) -> Iterator[str]:
    if words := [each.name for each in order.dataset._manifest.encoding.inputs if each.categories]:
        yield (
            f"The built-in algorithm knows no categories, so {text.count(len(words), 'column')} "
            f"such as {words[0]!r} will be split as ordered numbers, which needs deeper trees."
        )
    kept_in_order = order.dataset._manifest.options.order == "keep"
    if order.settings.params["objective"] == "reg:absoluteerror" and kept_in_order:
        yield (
            "reg:absoluteerror averages its leaves over hosts, and does badly if their rows "
            "differ. Shard with --order mixed unless the file is already shuffled."
        )
