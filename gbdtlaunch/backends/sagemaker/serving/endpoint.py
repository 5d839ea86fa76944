"""A deployed endpoint: its state, what it costs, and its deletion."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ....common import text
from ....common.aws import Account
from ....common.console import announce
from ....common.errors import Refused, as_notice
from ....config.spec import ClusterSpec
from ....store.s3 import is_s3
from ..account.stack import root_of
from ..request import JOB_PREFIX
from .hosting import FAILED, Description, Hosting, Request, endpoint_deletion, revision_deletion
from .record import EndpointFiles, EndpointLink, EndpointRecord, Revision, link_paths

HOURS_A_MONTH = 730
ABSENT, DELETED = "Absent", "Deleted"  # the other states are SageMaker's


def price_in_words(usd_per_hour: float | None) -> str:
    if usd_per_hour is None:
        return "unknown"
    month = text.dollars(usd_per_hour * HOURS_A_MONTH)
    return f"${usd_per_hour:,.3f} an hour, {month} a month" if usd_per_hour else "not billed"


def price_to_dict(usd_per_hour: float | None) -> dict[str, float | None]:
    month = usd_per_hour and round(usd_per_hour * HOURS_A_MONTH, 2)
    return {"usd_per_hour": usd_per_hour and round(usd_per_hour, 6), "usd_per_month": month}


def check_account(record: EndpointRecord, account: Account) -> None:
    """From another account or region, an endpoint that is being billed would seem to be gone."""
    if (record.account, record.region) != (account.identity["Account"], account.region):
        cause = f"the endpoint is in account {record.account}, {record.region}"
        raise Refused(cause, record.endpoint, "Give a --profile and a --region for that account.")


class Endpoint(text.ShownAsFacts):
    """A SageMaker endpoint from `deploy`, as it was when last looked at."""

    def __init__(
        self,
        hosting: Hosting,
        files: EndpointFiles,
        record: EndpointRecord,
        description: Description | None,
    ) -> None:
        self._hosting, self._files = hosting, files
        self._record, self._description = record, description
        self._is_deleted = False
        self.name = record.endpoint
        self.notices: list[str] = []

    @property
    def state(self) -> str:
        """SageMaker's status, such as InService. Absent if only the record is left, or Deleted."""
        if self._description:
            return self._description.status
        return DELETED if self._is_deleted else ABSENT

    @property
    def usd_per_hour(self) -> float | None:
        """What all its instances cost. None if it was given a config outside gbdtlaunch."""
        if not self._description or self.state == FAILED:
            return 0.0
        if not (serving := self._serving):
            return None
        total = serving.usd_per_instance_hour * (self._description.instances or serving.instances)
        pending = self._record.revision(self._description.pending_config)
        if pending and pending != serving:  # an update runs both fleets
            total += pending.usd_per_instance_hour * pending.instances
        return total

    @property
    def _serving(self) -> Revision | None:
        return self._record.revision(self._description.config if self._description else None)

    @property
    def undeploy_command(self) -> str:
        profile = self._hosting.account.profile
        place = f"--to {self._files.root} --region {self._record.region}"
        return f"gbdtlaunch undeploy {self.name} {place}" + (
            f" --profile {profile}" * bool(profile)
        )

    def deletions(self) -> list[Request]:
        """The requests that `delete` would send."""
        first = [endpoint_deletion(self.name)] if self._description else []
        return first + [each for name in self._configs() for each in revision_deletion(name)]

    def _configs(self) -> list[str]:
        """The recorded revisions, and the serving one too in case its record was lost."""
        names = [revision.name for revision in self._record.revisions]
        if self._description and self._description.config.startswith(JOB_PREFIX):
            names.append(self._description.config)
        return list(dict.fromkeys(names))

    def delete(self) -> None:
        """Delete the endpoint, then its configs, models and archives, and its record last."""
        with self.saying_what_is_billed(), self._files.leased() as check_lease:
            self._record = _readable_record(self._files, self.notices) or self._record
            self._hosting.delete()
            check_lease()
            for name in self._configs():
                for request in revision_deletion(name):
                    self._hosting.send(request)
            for revision in self._record.revisions:
                self._files.delete_archive(revision)
            self._files.delete_record()
        self._description, self._is_deleted = None, True

    @contextmanager
    def saying_what_is_billed(self) -> Iterator[None]:
        """Add the way to end the charge to any error or interruption of the block."""
        try:
            yield
        except BaseException as ending:
            ending.add_note(
                "An endpoint is billed until it is deleted. `gbdtlaunch runs` shows its state, "
                f"and `{self.undeploy_command}` deletes it."
            )
            raise

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch deploy --json` prints."""
        serving, running = self._serving, self._description and self._description.instances
        return {
            "endpoint": self.name,
            "state": self.state,
            **price_to_dict(self.usd_per_hour),
            "region": self._record.region,
            "run": serving and serving.run,
            "archive": serving and serving.archive,
            "instance_type": serving and serving.instance_type,
            "instances": running or (serving and serving.instances),
            "verified": bool(serving and serving.name == self._record.verified),
            "record": self._files.record_uri,
            "requests": [request.to_dict() for request in self._hosting.sent],
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        known = self.to_dict()
        facts = {"Endpoint": f"{self.name}, in {known['region']}", "State": self.state}
        if known["run"]:
            facts["Model"] = known["run"]
            facts["Instances"] = f"{known['instances']} x {known['instance_type']}"
            facts["Check rows"] = "answered correctly" if known["verified"] else "not passed"
        facts["Price"] = price_in_words(self.usd_per_hour)
        return facts if self._is_deleted else facts | {"To delete": self.undeploy_command}

    def __repr__(self) -> str:
        return f"<Endpoint {self.name}: {self.state}>"


def find_endpoint(name: str, to: str | None, cluster: ClusterSpec) -> Endpoint:
    """Find an endpoint by its tag on SageMaker, or else what an interrupted command left of it."""
    account = Account(cluster.profile, cluster.region)
    hosting = Hosting(account, name)  # checks the name, before it goes into a path
    root = given_root = root_of(account, to if is_s3(to) else None, cluster.stack)
    if link := _link_to(name, root, cluster.region):
        account = Account(cluster.profile or link.profile, link.region)
        hosting, root = Hosting(account, name), link.root
    if description := hosting.describe():
        name, root = description.name, hosting.root_of(description)
        check_root(name, given_root, root)
    notices: list[str] = []
    files = EndpointFiles(root, name, account) if root else None
    record = _readable_record(files, notices) if files else None
    if not (root and (description or record or link)):
        cause = f"there is no such endpoint in {account.region}, and no record of one"
        remedy = "Check --region, --to and --stack. `gbdtlaunch runs` lists the endpoints."
        raise Refused(cause, name, remedy)
    record = record or new_record(name, account)
    check_account(record, account)
    files = EndpointFiles(root, name, account, record.kms_key)
    endpoint = Endpoint(hosting, files, record, description)
    endpoint.notices = notices
    return endpoint


def new_record(name: str, account: Account) -> EndpointRecord:
    return EndpointRecord(endpoint=name, account=account.identity["Account"], region=account.region)


def check_root(name: str, given: str | None, tagged: str) -> None:
    """Two teams in one account may choose the same name, and neither may change the other's."""
    if given and given.rstrip("/") != tagged:
        cause = f"the endpoint was deployed from {tagged}, not from {given}"
        raise Refused(cause, name, f"Check the name. If it is yours, give --to {tagged}.")


def _link_to(name: str, root: str | None, region: str | None) -> EndpointLink | None:
    """The workspace's link to the endpoint, unless the options ask for another root or region."""
    links = []
    for path in link_paths(name):
        with suppress(Refused):  # a damaged link is no loss, as the endpoint's tag names its root
            link = EndpointLink.load(path)
            if link.root == (root or link.root).rstrip("/") and region in (None, link.region):
                links.append(link)
    if len(links) > 1:
        places = " and ".join(f"{link.root} ({link.region})" for link in links)
        raise Refused(f"this name is recorded in {places}", name, "Choose one with --to.")
    return links[0] if links else None


def _readable_record(files: EndpointFiles, notices: list[str]) -> EndpointRecord | None:
    """A damaged record must not keep anyone from ending the charge."""
    try:
        return files.read()
    except Refused as error:
        if (notice := as_notice(error)) not in notices:
            notices.append(notice)
            announce([notice])
        return None
