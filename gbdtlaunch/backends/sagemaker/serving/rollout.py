"""Carry out a planned deployment. Every step is safe to repeat, so a retry finishes the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ....common import text
from ....common.aws import AwsError
from ....common.console import announce, log
from ....common.errors import Error, Refused, as_notice
from .endpoint import Endpoint, check_root, new_record, price_in_words, price_to_dict
from .export import Package
from .hosting import (
    DELETING,
    FAILED,
    IN_SERVICE,
    Description,
    Hosting,
    Request,
    endpoint_deletion,
    revision_deletion,
)
from .record import EndpointFiles, EndpointRecord, Revision
from .verification import first_difference

PLANNED = "Planned"


@dataclass(repr=False)
class Rollout(text.ShownAsFacts):
    """The plan to put one revision behind an endpoint. Only `submit` writes to AWS."""

    hosting: Hosting
    files: EndpointFiles
    record: EndpointRecord
    current: Description | None
    revision: Revision
    creations: list[Request]  # of the revision's model and config
    tags: list[dict[str, str]]
    package: Package
    price_source: str
    notices: list[str]

    @property
    def name(self) -> str:
        return self.hosting.name

    @property
    def usd_per_hour(self) -> float:
        return self.revision.usd_per_instance_hour * self.revision.instances

    @property
    def stake(self) -> str:
        price = price_in_words(self.usd_per_hour)
        return f"The endpoint costs {price}, until you undeploy it. No cap can bound that."

    @property
    def action(self) -> str:
        """create, update, or none if the endpoint has this revision or is about to."""
        if not self.current or self.current.status in (FAILED, DELETING):
            return "create"
        config = self.current.pending_config or self.current.config
        return "none" if config == self.revision.name else "update"

    @property
    def requests(self) -> list[Request]:
        """What `submit` sends to SageMaker, in order, if nothing fails."""
        requests = [endpoint_deletion(self.name)] if self._has_failed else []
        if self.action != "none":
            requests += [*self.creations, self._start(self.revision.name)]
        replaced = self.record.without(self.revision.name).revisions
        return requests + [each for old in replaced for each in revision_deletion(old.name)]

    @property
    def _has_failed(self) -> bool:
        return bool(self.current and self.current.status == FAILED)

    def _start(self, config: str) -> Request:
        names = {"EndpointName": self.name, "EndpointConfigName": config}
        if self.action == "create":
            return Request("CreateEndpoint", names | {"Tags": self.tags})
        return Request("UpdateEndpoint", names)

    def submit(self, *, yes: bool = False) -> Endpoint:
        """Deploy, wait until the endpoint is in service, and check its answers."""
        if not yes:
            raise Refused(self.stake, "yes", "Pass yes=True to go ahead.")
        with self.files.leased() as check_lease:
            try:
                with self._endpoint().saying_what_is_billed():
                    self._record_revision(check_lease)
                    self._switch()
                    check_lease()
                    self._verify()
                    self._prune()
            except AwsError as error:
                if error.answered and self._withdraw():
                    raise Refused(error.cause, error.place, error.remedy) from error
                raise
        return self._endpoint()

    def _record_revision(self, check_lease: Callable[[], None]) -> None:
        """Look again, as another command may have changed the endpoint since it was planned."""
        if current := self.hosting.describe():
            check_root(self.name, self.files.root, self.hosting.root_of(current))
        self.current = self.hosting.wait()
        check_lease()
        record = self.files.read() or new_record(self.name, self.hosting.account)
        settings = {"endpoint": self.name, "kms_key": self.package.kms_key}
        self._save(record.adding(self.revision).model_copy(update=settings))
        self.files.link()

    def _switch(self) -> None:
        if self.action == "none":
            return
        action = self.action
        self.package.write(self.revision.archive)
        if self._has_failed:  # SageMaker allows nothing else on it
            self.hosting.delete()
        for request in self.creations:
            self.hosting.send(request)
        self.current = self.hosting.change(self._start(self.revision.name))
        if self.current and self.current.serves(self.revision.name):
            return
        reason = (self.current and self.current.failure) or "SageMaker gave no reason"
        cause = f"the endpoint could not be {action}d ({reason})"
        if self.current and self.current.status == IN_SERVICE:
            cause += ", and still serves its previous model"
            self._prune()
        raise Error(cause, self.name, f"{self._see_logs} Then deploy again.")

    def _verify(self) -> None:
        """If the answers are wrong, go back to the last revision whose answers were right."""
        if not (difference := first_difference(self.hosting.invoke, self.package)):
            self._save(self.record.model_copy(update={"verified": self.revision.name}))
            return
        cause = f"the endpoint does not answer as the model does here: {difference}"
        outcome = "It is still serving these answers."
        if self.record.verified == self.revision.name:
            self._save(self.record.model_copy(update={"verified": None}))
        elif previous := self.record.revision(self.record.verified):
            log.info("The answers are wrong, so %s goes back to %s.", self.name, previous.run)
            names = {"EndpointName": self.name, "EndpointConfigName": previous.name}
            try:
                self.current = self.hosting.change(Request("UpdateEndpoint", names))
            except AwsError as error:
                outcome = f"It may still be serving them, as going back failed: {error.cause}."
            if self.current and self.current.serves(previous.name):
                outcome = f"It serves its previous model again, that of {previous.run}."
                self._prune()
        raise Error(cause, self.name, f"{outcome} {self._see_logs}")

    def _prune(self) -> None:
        """Delete the revisions that neither serve nor could be gone back to.

        They cost nothing and stay in the record until deleted, so a failure is only a notice.
        """
        kept = {self.record.verified}
        if self.current:
            kept |= {self.current.config, self.current.pending_config}
        try:
            for old in [each for each in self.record.revisions if each.name not in kept]:
                for request in revision_deletion(old.name):
                    self.hosting.send(request)
                record = self.record.without(old.name)
                if old.archive not in {each.archive for each in record.revisions}:
                    self.files.delete_archive(old)
                self._save(record)
        except AwsError as error:
            self.notices.append(f"An unused model was not deleted: {as_notice(error)}")
            announce(self.notices[-1:])

    def _withdraw(self) -> bool:
        """After AWS has refused a call, delete the revision. Return False if it is too late."""
        try:
            self.current = self.hosting.describe()
            if self.current and (self.current.is_changing or self.action == "none"):
                return False
            self._prune()
            if not (self.current or self.record.revisions):
                self.files.delete_record()
        except AwsError:  # the first error is the one to report
            return False
        return True

    def _save(self, record: EndpointRecord) -> None:
        self.files.write(record)
        self.record = record

    def _endpoint(self) -> Endpoint:
        endpoint = Endpoint(self.hosting, self.files, self.record, self.current)
        endpoint.notices = self.notices
        return endpoint

    @property
    def _see_logs(self) -> str:
        return f"See the CloudWatch log group /aws/sagemaker/Endpoints/{self.name}."

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch deploy --dry-run --json` prints."""
        return {
            "endpoint": self.name,
            "state": PLANNED,
            **price_to_dict(self.usd_per_hour),
            "action": self.action,
            "region": self.record.region,
            **self.revision.model_dump(include={"run", "archive", "instance_type", "instances"}),
            "record": self.files.record_uri,
            "requests": [request.to_dict() for request in self.requests],
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        serving = self.record.revision(self.current.config if self.current else None)
        actions = {
            "create": "create the endpoint",
            "update": f"replace {serving.run if serving else 'its model'}, with no gap; "
            "both fleets are billed meanwhile",
            "none": "only check its answers, as it has this model and these settings",
        }
        return {
            "Endpoint": f"{self.name}, in account {self.record.account}, {self.record.region}",
            "Action": actions[self.action],
            "Model": self.revision.run,
            "Archive": self.revision.archive,
            "Instances": f"{self.revision.instances} x {self.revision.instance_type}",
            "Price": f"{price_in_words(self.usd_per_hour)} (from {self.price_source})",
        }

    def __repr__(self) -> str:
        return f"<Rollout of {self.revision.run} to {self.name}>"
