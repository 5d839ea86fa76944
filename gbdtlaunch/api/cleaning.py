"""Find, and then delete, only what gbdtlaunch made under a root."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..backends.sagemaker.account.defaults import check_bucket
from ..backends.sagemaker.account.stack import root_of
from ..common import text
from ..common.aws import Account, AwsError, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Error, Refused, as_error, as_notice
from ..config.values import Duration
from ..data.datasets.manifest import MANIFEST, Manifest
from ..data.datasets.reuse import prune_reuse_records
from ..runs.ending import open_store
from ..store import FileInfo, Storage, leases, owners, workspace
from ..store.layout import CLEAN_LOCK, DOWNLOADS, EVALUATIONS, LOAD_CACHE, RECORDS, owner_of
from ..store.run_store import RunStore
from ..store.s3 import S3Prefix
from .once.pruning import prune_names
from .retention import Items, Policy, Reason, Retention

# Items that are kept for these reasons may be many, so they are counted and not listed.
_COUNTED: Mapping[Reason, str] = {
    "other owner": "of other or unknown owners; --all includes them",
    "recent": "newer than --older-than",
}


class Cleaning:
    def __init__(self, target: RunStore, store: RunStore, account: Account, policy: Policy) -> None:
        """`target` is the store to clean, and `store` the workspace's."""
        self._target, self._store, self._account, self._policy = target, store, account, policy
        self._root, self.deleted = target.storage, False
        self.notices: list[str] = []
        self._kept: dict[str, Reason] = {}
        # This comes before the listing, as it stores the results of jobs that have ended.
        retention = Retention(target, store)
        self._items = _list_items(self._root)
        self._uploads: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for upload in self._root.unfinished_uploads("datasets/"):
            if item := owner_of(upload[0]):
                self._items.setdefault(item, {})
                self._uploads[item].append(upload)
        self._keep(retention.kept(self._items, policy), retention.notices)
        self._report_damaged_manifests()

    def _report_damaged_manifests(self) -> None:
        for item, files in self._items.items():
            if (name := f"{item}/{MANIFEST}") in files:
                try:
                    Manifest.parse(self._root.read(name) or b"", self._root.uri(name))
                except (Error, OSError) as error:
                    self._notify([as_notice(as_error(error))])

    def _keep(self, kept: Mapping[str, Reason], notices: list[str]) -> None:
        self._kept |= kept
        for item in kept:
            del self._items[item]
            self._uploads.pop(item, None)
        self._notify(notices)

    def _notify(self, notices: list[str]) -> None:
        new = [notice for notice in dict.fromkeys(notices) if notice not in self.notices]
        self.notices += new
        announce(new)

    def __bool__(self) -> bool:
        return bool(self._items)

    def delete(self) -> None:
        """Delete what was listed, except what has come into use or has changed since."""
        folders = [self._root.local_path] if self._root.local_path else []
        with workspace.cleaning(*folders), self._holding_off_launches():
            with aws_errors_as_refused():
                retention = Retention(self._target, self._store)
                now = _list_items(self._root)
                changed = [item for item in now if _sizes(now, item) != _sizes(self._items, item)]
                retention.protect("in use", *changed)
                kept = retention.kept(self._items | now, self._policy)
            newly_kept = {item: kept[item] for item in self._items if item in kept}
            why = "came into use meanwhile, and is kept."
            notices = [f"{self._root.uri(item)} {why}" for item in sorted(newly_kept)]
            self._keep(newly_kept, retention.notices + notices)
            self._delete_listed()

    @contextmanager
    def _holding_off_launches(self) -> Iterator[None]:
        """A launch takes its lease and then looks for this one, so one of us sees the other."""
        with ExitStack() as stack:
            try:
                if isinstance(self._root, S3Prefix):
                    stack.enter_context(leases.wait_for(self._root, CLEAN_LOCK))
            except AwsError as error:  # as in a bucket that takes writes only with a KMS key
                self._notify([f"Other machines' launches do not wait for this: {error.cause}"])
            yield

    def _delete_listed(self) -> None:
        """The order lets the same owner finish an interrupted `clean`.

        A manifest goes first, so that no Dataset lacks shards. What names the owner goes last.
        """
        names = [name for files in self._items.values() for name in files]
        first = {name for name in names if name.endswith(f"/{MANIFEST}")}
        last = {n for n in names if n.rpartition("/")[2] in (*RECORDS, owners.OWNER_RECORD)}
        self._root.delete(sorted(first))
        self._root.delete([name for name in names if name not in first and name not in last])
        for uploads in self._uploads.values():
            for name, upload_id in uploads:
                self._root.abort_upload(name, upload_id)
        self._root.delete(sorted(last))
        for item in self._items:
            cached = self._store.at(workspace.home() / item)
            if cached.is_remote and cached.location == self._root.uri(item):
                shutil.rmtree(cached.local_folder(), ignore_errors=True)
        self.deleted = True

    def prune(self) -> None:
        """Delete the reuse records and names of what is gone. The user need not be asked."""
        prune_reuse_records(self._root, self._account)
        deleted = set(map(self._root.uri, self._items if self.deleted else ()))
        prune_names(self._root, self._account, deleted)

    def to_dict(self) -> dict[str, Any]:
        sizes = {self._root.uri(item): _sizes(self._items, item) for item in self._items}
        kept = {self._root.uri(item): reason for item, reason in sorted(self._kept.items())}
        return {
            "items": [
                {"uri": uri, "files": len(files), "bytes": sum(files.values())}
                for uri, files in sizes.items()
                if files
            ],
            "unfinished_uploads": sum(map(len, self._uploads.values())),
            "in_use": [uri for uri, reason in kept.items() if reason not in _COUNTED],
            "kept": [{"uri": uri, "reason": reason} for uri, reason in kept.items()],
            "deleted": self.deleted,
            "notices": self.notices,
        }

    def __str__(self) -> str:
        document, counts = self.to_dict(), Counter(self._kept.values())
        rows = [(text.size(item["bytes"]), item["uri"]) for item in document["items"]]
        if uploads := document["unfinished_uploads"]:
            rows.append(("", text.count(uploads, "unfinished upload")))
        listed = [each for each in document["kept"] if each["reason"] not in _COUNTED]
        rows += [(each["reason"], f"{each['uri']} (kept)") for each in listed]
        for reason, which in _COUNTED.items():
            if counts[reason]:
                rows.append(("kept", f"{text.count(counts[reason], 'item')} {which}"))
        lines = "\n".join(f"{label:>10}  {what}" for label, what in rows)
        return lines or f"Nothing of gbdtlaunch's is in {self._root.location}."


def _list_items(root: Storage) -> dict[str, dict[str, FileInfo]]:
    """Our files, for each Dataset, run, study, downloaded model, evaluation and load cache."""
    items: dict[str, dict[str, FileInfo]] = {}
    for collection in ("datasets", "runs", "studies", DOWNLOADS, EVALUATIONS, LOAD_CACHE):
        for name, file in sorted(root.listing(f"{collection}/").items()):
            if item := owner_of(name):
                items.setdefault(item, {})[name] = file
    return items


def _sizes(items: Items, item: str) -> dict[str, int]:
    return {name: file.size for name, file in items.get(item, {}).items()}


def plan_cleaning(
    to: str | None = None,
    stack: str | None = None,
    profile: str | None = None,
    region: str | None = None,
    *,
    everyones: bool = False,
    older_than: str | None = None,
) -> Cleaning:
    """No config is read: a bucket is cleaned only if the command names it."""
    account, age = Account(profile, region), _seconds(older_than)
    store = open_store({"profile": profile, "region": region, "config": []})
    with aws_errors_as_refused():
        root = root_of(account, to, stack)
        target = store.under(root, account) if root else store
        if isinstance(target.storage, S3Prefix):
            check_bucket(account, target.location)  # jobs are listed only in its own region
        policy = Policy(None if everyones else owners.caller(target.storage), age)
        return Cleaning(target, store, account, policy)


def _seconds(duration: str | None) -> int | None:
    try:
        return None if duration is None else TypeAdapter(Duration).validate_python(duration)
    except ValidationError:
        place, remedy = f"--older-than {duration}", "Write it as in 90m, 12h or 30d."
        raise Refused("the age must be a duration of a second or more", place, remedy) from None
