"""The recorded endpoints: what is still billed, for `runs`, and what they read, for `clean`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ....common import text
from ....common.aws import Account
from ....common.errors import Error, as_error, as_notice
from ....store.s3 import S3Prefix
from .endpoint import Endpoint, check_account, new_record, price_in_words, price_to_dict
from .hosting import Hosting
from .record import EndpointFiles, EndpointLink, link_paths, read_records, recorded_names


class EndpointListing:
    """The endpoints under a root, and those that this workspace deployed under any other.

    One that cannot be asked about is listed with no state, since it may well be billed.
    """

    def __init__(self, root: S3Prefix | None) -> None:
        self.notices: list[str] = []
        self.documents: list[dict[str, Any]] = []
        places: dict[tuple[str, str], Account] = {}
        for path in link_paths():
            with self._errors_as_notices():
                link = EndpointLink.load(path)
                places[link.root, link.endpoint.lower()] = Account(link.profile, link.region)
        if root:
            with self._errors_as_notices():
                for name in recorded_names(root):
                    places.setdefault((root.location, name), root.account)
        for (location, name), account in sorted(places.items()):
            try:
                if endpoint := _open(location, name, account):
                    self.documents.append(endpoint.to_dict())
            except (Error, OSError) as failure:
                error = as_error(failure)
                self.notices.append(as_notice(error))
                unknown = {"endpoint": name, "state": None, **price_to_dict(None)}
                self.documents.append(unknown | {"error": error.to_dict()})

    @contextmanager
    def _errors_as_notices(self) -> Iterator[None]:
        try:
            yield
        except (Error, OSError) as error:
            self.notices.append(as_notice(as_error(error)))

    def __str__(self) -> str:
        rows = [["Endpoint", "State", "Model", "Instances", "Price"]]
        for each in self.documents:
            run, state = each.get("run"), each["state"] or "unknown"
            fleet = f"{each['instances']} x {each['instance_type']}" if run else text.UNKNOWN
            price = price_in_words(each["usd_per_hour"])
            rows.append([each["endpoint"], state, run or text.UNKNOWN, fleet, price])
        return f"{text.columns(rows)}\n`gbdtlaunch undeploy NAME` deletes one, and ends its charge."


def _open(root: str, name: str, account: Account) -> Endpoint | None:
    """None if only a link is left, because someone else has deleted the endpoint."""
    files = EndpointFiles(root, name, account)
    stored = files.read()
    record = stored or new_record(name, account)
    if record.region != account.region:
        account = Account(account.profile, record.region)
    check_account(record, account)
    hosting = Hosting(account, record.endpoint)
    if (description := hosting.describe()) or stored:
        return Endpoint(hosting, files, record, description)
    files.unlink()
    return None


def locations_served(root: str, account: Account) -> list[str]:
    """The archives that a root's endpoints may read, and the runs that their models came from.

    Raises Refused if a record cannot be read, as it could name anything.
    """
    revisions = [each for record in read_records(root, account) for each in record.revisions]
    return [uri for each in revisions for uri in (each.archive, f"{root}/runs/{each.run}")]
