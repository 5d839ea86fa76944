"""Plans a training on SageMaker. Planning reads AWS where it can, and never writes to it."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from ....common import text
from ....common.aws import Account, AwsError
from ....common.errors import Refused, refuse
from ....config.spec import DataSpec, Spec
from ....data.datasets import transfer
from ....data.datasets.dataset import Dataset
from ....jobs.definition import Input
from ....jobs.kinds import train
from ....jobs.record import RunRecord
from ....jobs.training.params import TrainParams
from ....jobs.training.spec import JobSpec
from ....runtime.supervise.sagemaker import fold_channel
from ....store import workspace
from ....store.run_store import RunFiles
from ....store.s3 import S3Prefix, is_s3
from ...base import TrainingDryRun, TrainingPlanner
from .. import budget
from ..account.catalogue import PRICE_DATE, PRICE_REGION
from ..account.defaults import NEEDS_ROOT, Defaults
from ..account.instances import DEFAULT_INSTANCE_TYPE, InstanceType, check_instance_type
from ..account.network import check_vpc
from ..account.prices import find_price
from ..account.quotas import Quotas, read_quotas
from ..images import image_for
from ..limits import check_limits
from ..monitoring.results import check_nothing_to_fetch
from ..monitoring.status import JobContext
from ..request import build_request
from .candidates import candidate_resources
from .modes import MODES, ModeChooser, accepts, surely_stops_early
from .resources import resources_of
from .sdk import sdk_objects

_MAX_FOLDS = 17  # a job has at most 20 channels, and needs three besides


class SageMakerPlanner(TrainingPlanner):
    price_notice = (
        f"Prices are on demand in {PRICE_REGION}, from third-party tables of {PRICE_DATE}."
    )
    script_mode_options = MappingProxyType({"mode": "script"})
    candidate_resources = staticmethod(candidate_resources)
    accepts, surely_stops_early = staticmethod(accepts), staticmethod(surely_stops_early)

    def __init__(self, spec: Spec, training: TrainParams, account: Account) -> None:
        given, most = spec.cluster, max(spec.instance_counts)
        self._account, self.folder = account, workspace.home()
        self._image = image_for(given.image_version, account.region)
        self._kind = InstanceType(given.instance_type or DEFAULT_INSTANCE_TYPE)
        check_instance_type(account, self._kind.name)
        self._spec = spec
        self._set_mode(training)

        self._defaults = Defaults(account, given.stack)
        given = self._defaults.for_training_job(given)
        check_vpc(given)
        self._encryption = self._defaults.encryption(given, self._kind)
        stack = self._defaults.stack
        self.to = spec.data.to or (stack.root if stack else None)
        role = given.role or self._defaults.role()
        if self.to and not is_s3(self.to):
            raise Refused(*NEEDS_ROOT)

        if stack and not given.role and (self.to or "").rstrip("/") != stack.root:
            cause = f"the stack's role reaches only datasets/ and runs/ at the top of {stack.root}"
            raise Refused(
                cause, f"--to {self.to}", "Leave out --to, or give a --role that can use it."
            )
        self._price, why_unpriced = find_price(account, self._kind.name, given.price)
        filled = {"region": account.region, "role": role, "instance_type": self._kind.name}
        filled["image_version"] = given.image_version or self._image.version
        self._runtime = budget.runtime_limit(
            given.model_copy(update=filled), self._price, spec.paid_instances, why_unpriced
        )
        filled["mode"] = self._choice.mode
        limits = {"max_runtime": self._runtime, "threads": training.threads}
        self.cluster = given.model_copy(update={**filled, **limits})

        asked = budget.uncapped_runtime(given)
        self._notices = list(self._launch_notices(asked, why_unpriced, spec.tune is not None))
        self._uploaded: set[str] = set()
        self._quotas = Quotas({}, self._kind.name, bool(given.spot))
        try:
            self._quotas = read_quotas(account, self._kind.name, bool(given.spot))
        except AwsError as error:
            self._notices.append(f"The account's quotas were not checked: {error.cause}")
        self._notices += self._quotas.notices()
        refuse(list(self._quotas.exceeded(most, self._runtime)))
        self.instances_at_once = self._quotas.instances_at_once

    def _set_mode(self, training: TrainParams, dataset: Dataset | None = None) -> None:
        chooser = ModeChooser(self._spec, training, dataset)
        self._choice = chooser.choose(self._kind, self._spec.instance_counts)
        refuse(self._choice.problems)
        self._mode = MODES[self._choice.mode](self._image.version, self._kind)
        self.is_mode_decided = bool(dataset) or not self._choice.either_would_do

    def check_table(self, data: DataSpec) -> None:
        if (
            self.is_mode_decided
        ):  # otherwise script mode takes whatever the built-in algorithm cannot
            refuse(list(self._mode.table_problems(data)))

    def fit(self, dataset: Dataset, training: TrainParams) -> None:
        self._set_mode(training, dataset)
        if dataset.storage.served_by_prefix:  # a copy of it belongs in the same bucket
            self.to = self.to or dataset.root
        self.cluster = self.cluster.model_copy(update={"mode": self._choice.mode})
        self.needs_script_mode = self._choice.mode == "script" and bool(self._choice.reason)
        self.may_use_script_mode = self._choice.either_would_do

    def _launch_notices(
        self, asked_runtime: int, why_unpriced: str | None, is_search: bool
    ) -> Iterator[str]:
        cluster, image = self.cluster, self._image
        yield from budget.price_notices(cluster, self._price, why_unpriced)
        if cluster.max_cost and self._runtime < asked_runtime:
            outcome = "with no model if it has not finished"
            if is_search:
                outcome = "so the search may have to make do with fewer trials"
            yield (
                f"To stay within {text.dollars(cluster.max_cost)}, SageMaker ends a job after "
                f"{text.duration(self._runtime)}, {outcome}."
            )
        if not image.is_known:
            yield f"The image is not one of AWS's versions, and is assumed to be {image.version}."

    def accept(self, dataset: Dataset) -> Dataset:
        on_s3 = dataset.storage.served_by_prefix
        root = self.to or self._defaults.root()
        self._root = S3Prefix(root, self._account, self.cluster.kms_key)
        self.to = self._root.location
        location = dataset.location if on_s3 else self._root.uri(f"datasets/{dataset.id}")
        self._data = S3Prefix(location, self._account, self.cluster.kms_key)
        self._to_upload = 0 if on_s3 else sum(shard.bytes for shard in dataset.manifest.shards)
        try:
            for prefix in {each.bucket: each for each in (self._root, self._data)}.values():
                self._defaults.check_bucket(prefix.location)
            if not on_s3 and not self._defaults.missing_bucket:
                self._to_upload = transfer.missing_bytes(self._data, dataset.manifest)
        except AwsError as error:
            self._notices.append(f"The bucket was not checked: {error.cause}")
        return dataset

    def location_of(self, dataset: Dataset) -> str:
        return self._fold_prefix(dataset).location

    def upload(self, dataset: Dataset) -> None:
        if dataset.storage.local_path and dataset.id not in self._uploaded:
            transfer.upload(dataset, self._fold_prefix(dataset))
            self._uploaded.add(dataset.id)

    def create_root(self) -> None:
        self._defaults.create_bucket()

    def inexact_metrics(self, training: TrainParams) -> list[str]:
        return self._mode.inexact_metrics(training)

    def dry_run(self, job_spec: JobSpec, files: RunFiles) -> TrainingDryRun:
        if job_spec.launch > 1:
            check_nothing_to_fetch(files, job_spec.launch - 1)
        storage = self._root.uri(f"runs/{job_spec.run}")
        is_builtin = job_spec.cluster.mode != "script"
        inputs = [*self._mode.inputs(storage), *self._fold_inputs(job_spec)]
        job = train.job_def(job_spec, self._data.location, inputs, runs_our_worker=not is_builtin)
        request = build_request(job, self._image, self._encryption, storage)
        request |= self._mode.request_parts(job_spec, storage)
        refuse(list(self._quotas.volume_exceeded(request)))
        client = self._account.client("sagemaker", self._account.region)
        check_limits(request, client.meta.service_model)
        manifest, hosts = job_spec.dataset.manifest, job_spec.cluster.instances
        cost = budget.worst_case(self._price, hosts, self._runtime)
        local_folds = [fold for fold in job_spec.folds if fold.storage.local_path]
        upload = self._to_upload + sum(s.bytes for f in local_folds for s in f.manifest.shards)
        facts = {
            "Mode": str(self._choice),
            "Image": self._image.uri,
            "Upload": text.size(upload) if upload else "nothing",
            "Time limit": text.duration(self._runtime),
            "Cost": text.worst_case(cost),
        }
        if self._price:
            facts["Price"] = budget.price_in_words(self._price)
        padded = is_builtin and bool(manifest.sparsity and manifest.sparsity.padded)
        functions = job_spec.training.functions
        watched = functions.metric_name or job_spec.training.params["eval_metric"][-1]
        context = JobContext(
            usd_per_hour=self._price and self._price.usd_per_hour,
            rows=job_spec.trained_rows,
            features=manifest.encoding.feature_count + padded,
            padded=padded,
            has_true_scores=not (is_builtin and manifest.task == "ranking"),
            feature_names=job_spec.feature_names,
            model_attributes=job_spec.model_attributes,
            watched=watched if job_spec.training.early_stopping_rounds else None,
            maximize=functions.maximize,
        )
        notices = [*self._defaults.notices, *self._notices, *self._mode.notices(job_spec)]
        if self._choice.reason and not (is_builtin or job_spec.search):
            notices.append(f"This job runs in script mode, as {self._choice.reason}.")
        resources = resources_of(
            job_spec.cluster, job_spec.training, self._kind.name, hosts, context.usd_per_hour
        )
        return TrainingDryRun(
            request,
            job_spec.cluster,
            cost,
            notices,
            facts,
            context.model_dump(),
            # A sweep's last point may be staged hours later, after the credentials have expired.
            stage=lambda: self._account.renewing(lambda: self._stage(job_spec)),
            dataset=self._data.location,
            resources=resources,
        )

    def _fold_inputs(self, job_spec: JobSpec) -> list[Input]:
        if len(job_spec.folds) > _MAX_FOLDS:
            cause = f"SageMaker allows at most {_MAX_FOLDS} folds, as each is an input channel"
            raise Refused(cause, "--folds", "Use fewer folds.")
        return [
            Input(fold_channel(number), f"{self._fold_prefix(fold).location}/")
            for number, fold in enumerate(job_spec.folds)
        ]

    def _fold_prefix(self, fold: Dataset) -> S3Prefix:
        is_local = fold.storage.local_path
        location = self._root.uri(f"datasets/{fold.id}") if is_local else fold.location
        return S3Prefix(location, self._account, self.cluster.kms_key)

    def _stage(self, job_spec: JobSpec) -> None:
        self.create_root()
        for dataset in (job_spec.dataset, *job_spec.folds):
            self.upload(dataset)
            Dataset.at(self.location_of(dataset), self._account).verify()
        self._mode.stage(job_spec, self._data, self._root)

    def sdk_objects(self, record: RunRecord) -> Any:
        return sdk_objects(record)
