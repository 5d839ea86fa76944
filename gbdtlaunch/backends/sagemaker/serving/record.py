"""What is stored about an endpoint: its record in S3, and a link to that in the workspace."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ....common.aws import Account, AwsError
from ....common.errors import Refused
from ....store import workspace
from ....store.locks import Busy
from ....store.records import Frozen, Record
from ....store.s3 import S3Prefix
from .hosting import NEEDS_POLICY

ENDPOINTS = "endpoints"
_RECORD, _LEASE = "endpoint.json", "endpoint.lock"


class Revision(Frozen):
    """One model on one fleet. SageMaker's model and endpoint config both have its `name`."""

    name: str
    run: str
    archive: str
    digest: str  # of the archive's files
    instance_type: str
    instances: int
    usd_per_instance_hour: float


class EndpointRecord(Record):
    """Everything that may exist for an endpoint. Only SageMaker knows which revision is serving.

    A revision is added before any part of it is created, and removed after the last is deleted.
    """

    endpoint: str
    account: str
    region: str
    kms_key: str | None = None  # encrypts the record, as a bucket's policy may demand
    revisions: tuple[Revision, ...] = ()
    verified: str | None = None  # the last revision that answered its check rows correctly

    def revision(self, name: str | None) -> Revision | None:
        return next((each for each in self.revisions if each.name == name), None)

    def without(self, name: str) -> "EndpointRecord":
        others = tuple(each for each in self.revisions if each.name != name)
        return self.model_copy(update={"revisions": others})

    def adding(self, revision: Revision) -> "EndpointRecord":
        others = self.without(revision.name).revisions
        return self.model_copy(update={"revisions": (*others, revision)})


class EndpointLink(Record):
    """Lets `runs` and `undeploy` find an endpoint that this workspace deployed, with no --to."""

    endpoint: str
    root: str
    region: str
    profile: str | None = None

    @property
    def path(self) -> Path:
        root = hashlib.sha256(self.root.encode()).hexdigest()[:8]
        return workspace.home() / ENDPOINTS / f"{self.endpoint.lower()}.{root}.json"


def link_paths(endpoint: str = "*") -> list[Path]:
    return sorted(workspace.home().glob(f"{ENDPOINTS}/{endpoint.lower()}.*.json"))


def recorded_names(root: S3Prefix) -> list[str]:
    """The endpoints that have a record under a root, in lower case."""
    paths = (name.split("/") for name in root.listing(f"{ENDPOINTS}/"))
    return sorted(path[1] for path in paths if path[2:] == [_RECORD])


class EndpointFiles:
    """An endpoint's folder under a root: its record, its lease and its archives."""

    def __init__(self, root: str, endpoint: str, account: Account, key: str | None = None) -> None:
        self.root, self._endpoint = root.rstrip("/"), endpoint
        # To SageMaker, names that differ only in case are one endpoint.
        self._folder = S3Prefix(f"{self.root}/{ENDPOINTS}/{endpoint.lower()}", account, key)
        self._link = EndpointLink(
            endpoint=endpoint, root=self.root, region=account.region, profile=account.profile
        )

    @property
    def record_uri(self) -> str:
        return self._folder.uri(_RECORD)

    def archive_uri(self, digest: str) -> str:
        """Named by its content, as SageMaker reads it again for every instance that it starts."""
        return self._folder.uri(_archive_name(digest))

    def read(self) -> EndpointRecord | None:
        content = self._folder.read(_RECORD)
        return None if content is None else EndpointRecord.parse(content, self.record_uri)

    def write(self, record: EndpointRecord) -> None:
        self._folder.write(_RECORD, record.dump())

    def link(self) -> None:
        self._link.path.parent.mkdir(parents=True, exist_ok=True)
        self._link.save(self._link.path)

    def unlink(self) -> None:
        self._link.path.unlink(missing_ok=True)

    def delete_archive(self, revision: Revision) -> None:
        """An archive that --out put elsewhere is the user's, and stays."""
        if revision.archive == self.archive_uri(revision.digest):
            self._folder.delete([_archive_name(revision.digest)])

    def delete_record(self) -> None:
        self._folder.delete([_RECORD])
        self.unlink()

    @contextmanager
    def leased(self) -> Iterator[Callable[[], None]]:
        """Keep other commands off the endpoint. The block gets a check that the lease holds."""
        try:
            with ExitStack() as held:
                yield self._acquire(held)
        except Busy:
            cause = "another command is deploying or deleting this endpoint"
            raise Refused(cause, self._endpoint, "Wait for it to end.") from None

    def _acquire(self, held: ExitStack) -> Callable[[], None]:
        """The lease is a command's first write, so nothing has started if it fails."""
        try:
            return held.enter_context(self._folder.exclusive(_LEASE))
        except AwsError as error:
            remedy = NEEDS_POLICY if error.is_denial else error.remedy
            raise Refused(error.cause, error.place, remedy) from error


def read_records(root: str, account: Account) -> list[EndpointRecord]:
    names = recorded_names(S3Prefix(root, account))
    return [record for name in names if (record := EndpointFiles(root, name, account).read())]


def _archive_name(digest: str) -> str:
    return f"{digest}/model.tar.gz"
