"""Delete the records of names whose runs `clean` has deleted."""

from collections.abc import Set
from contextlib import suppress
from functools import partial

from ...common.aws import Account
from ...common.errors import Error
from ...store import Storage, open_storage, workspace
from ...store.folder import Folder
from ...store.names import NameRecord, located, names_in
from ...store.s3 import is_s3


def prune_names(root: Storage, account: Account, deleted: Set[str]) -> None:
    """`deleted` has the locations that have just gone. No bucket but `root` is asked about."""

    def is_gone(location: str) -> bool:
        can_check = not is_s3(location) or location.startswith(root.uri(""))
        return can_check and not open_storage(location, account).listing("")

    def is_spent(store: Storage, record: NameRecord) -> bool:
        run = record.location and located(record.location, store)
        if run and not is_gone(run):
            return False
        if run in deleted or record.state in ("started", "ended"):
            return True
        # Its launcher was killed before the run began, and a retry can use what it left.
        unloaded = record.unloaded.location if record.unloaded else None
        left = filter(None, [record.dataset, unloaded, *record.sharding_jobs])
        return all(is_gone(located(each, store)) for each in left)

    for store in {each.location: each for each in (Folder(workspace.home()), root)}.values():
        for name in names_in(store):
            with suppress(Error, OSError):  # a record that cannot be read stays
                name.delete_if(partial(is_spent, store))
