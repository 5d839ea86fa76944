"""Find, and then delete, only what gbdtlaunch made under a root."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..backends.sagemaker.account.defaults import check_bucket
from ..backends.sagemaker.account.stack import root_of
from ..backends.sagemaker.api import locations_in_use
from ..common import text
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Error, as_error, as_notice
from ..data.datasets.manifest import MANIFEST, Manifest
from ..data.datasets.reuse import prune_reuse_records
from ..jobs.status import ENDED
from ..runs.run import Run
from ..store import Storage, open_storage, workspace
from ..store.layout import LAUNCH_LOCK, Collection, owner_of
from ..store.locks import is_held
from ..store.run_store import RunStore
from ..studies.sweep.study import Study
from . import inventory


@dataclass(frozen=True)
class _Item:
    uri: str
    files: int
    bytes: int


@dataclass
class _InUse:
    """The items to keep, named as `datasets/<id>` so that a root's spelling does not matter."""

    names: set[str] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)

    def __contains__(self, owner: str) -> bool:
        return any(f"{owner}/".startswith(f"{name}/") for name in self.names)

    def add_store(self, store: RunStore) -> None:
        runs, studies = inventory.runs(store), inventory.studies(store)
        self._add_unknown(store, "runs", runs)
        self._add_unknown(store, "studies", studies)
        for run in runs.opened.values():
            if self._may_be_running(run):
                self.names |= {f"runs/{run.id}", f"datasets/{run.record.dataset_id}"}
                self.names |= {f"datasets/{fold}" for fold in run.record.fold_ids}
                self.names |= {f"studies/{run.record.study}"} if run.record.study else set()
        self._add_table_jobs(store)
        for study in studies.opened.values():
            if study.files.is_leased(LAUNCH_LOCK) or any(map(self._may_be_running, study.runs)):
                self._add_study(study)

    def _add_unknown(
        self, store: RunStore, collection: Collection, listing: inventory.Listing[Any]
    ) -> None:
        """Keep what has no readable record. If it is live, it could be using any run or Dataset."""
        self.notices += listing.notices
        self.names |= {f"{collection}/{id}" for id in listing.unreadable}
        for files in store.list(collection):
            if files.id not in listing.opened and files.is_leased():
                self.names |= {f"{collection}/{files.id}", "datasets", "runs"}

    def add_datasets_being_written(self, root: Path) -> None:
        for lock in filter(is_held, root.glob("datasets/.*.lock")):
            self.names.add(f"datasets/{lock.stem.removeprefix('.')}")

    def _add_table_jobs(self, store: RunStore) -> None:
        jobs = inventory.table_jobs(store)
        self.notices += jobs.notices
        self.names |= {f"runs/{id}" for id in jobs.unreadable}
        for job in jobs.opened.values():
            try:
                if job.state in ENDED:
                    continue
            except (Error, OSError) as error:
                self.notices.append(as_notice(as_error(error)))
            self.names.add(f"runs/{job.id}")

    def _add_study(self, study: Study) -> None:
        """Keep a study, with the runs and Datasets of all its points, started or not."""
        self.names.add(f"studies/{study.id}")
        for point in study.record.points:
            dataset = point.config["provenance"]["dataset"]
            self.names |= {f"runs/{study.files.follow(point.run).id}", f"datasets/{dataset}"}

    def _may_be_running(self, run: Run) -> bool:
        try:
            return (run.stored_status() or run.status()).state not in ENDED
        except (Error, OSError) as error:
            self.notices.append(as_notice(as_error(error)))
            return True


def _in_use(root: Storage, store: RunStore, account: Account) -> _InUse:
    in_use = _InUse()
    in_use.add_store(store)
    in_use.add_datasets_being_written(workspace.home())
    if root.served_by_prefix:
        prefix = root.uri("").rstrip("/") + "/"
        for location in locations_in_use(account):
            if location.startswith(prefix):
                in_use.names.add("/".join(location.removeprefix(prefix).split("/")[:2]))
    if root.local_path and root.location != store.location:
        in_use.add_store(store.under(root.location))
        in_use.add_datasets_being_written(root.local_path)
    return in_use


def _files_by_owner(root: Storage) -> dict[str, dict[str, int]]:
    """The sizes of our files, for each Dataset, run and study."""
    files: dict[str, dict[str, int]] = defaultdict(dict)
    for collection in ("datasets/", "runs/", "studies/"):
        for name, file in sorted(root.listing(collection).items()):
            if owner := owner_of(name):
                files[owner][name] = file.size
    return dict(files)


class Cleaning:
    def __init__(self, root: Storage, store: RunStore, account: Account) -> None:
        self._root, self._store, self._account, self.deleted = root, store, account, False
        # This comes before the listing, as it stores the results of jobs that have ended.
        in_use = _in_use(root, store, account)
        self._files = _files_by_owner(root)
        self._kept: set[str] = set()
        self.notices: list[str] = []
        uploads = root.unfinished_uploads("datasets/")
        self._uploads = [upload for upload in uploads if owner_of(upload[0])]
        self._report_damaged_manifests()
        self._keep(in_use)

    def _report_damaged_manifests(self) -> None:
        for owner, files in self._files.items():
            if (name := f"{owner}/{MANIFEST}") in files:
                try:
                    Manifest.parse(self._root.read(name) or b"", self._root.uri(name))
                except (Error, OSError) as error:
                    self._notify([as_notice(as_error(error))])

    def _keep(self, in_use: _InUse) -> None:
        owners = {*self._files, *filter(None, (owner_of(name) for name, _ in self._uploads))}
        kept = {owner for owner in owners if owner in in_use}
        self._files = {owner: files for owner, files in self._files.items() if owner not in kept}
        self._uploads = [upload for upload in self._uploads if owner_of(upload[0]) not in kept]
        self._kept |= set(map(self._root.uri, kept))
        self._notify(
            [notice for notice in dict.fromkeys(in_use.notices) if notice not in self.notices]
        )

    def _notify(self, notices: list[str]) -> None:
        self.notices += notices
        announce(notices)

    def __bool__(self) -> bool:
        return bool(self._files or self._uploads)

    def delete(self) -> None:
        """Delete what was listed, except what has come into use or has changed since."""
        folders = [self._root.local_path] if self._root.local_path else []
        with workspace.cleaning(*folders):
            with aws_errors_as_refused():
                in_use = _in_use(self._root, self._store, self._account)
                now = _files_by_owner(self._root)
            changed = {owner for owner, files in self._files.items() if now.get(owner) != files}
            in_use.names |= changed & now.keys()
            kept_before = set(self._kept)
            self._keep(in_use)
            newly_kept = sorted(self._kept - kept_before)
            self._notify([f"{uri} came into use meanwhile, and is kept." for uri in newly_kept])
            self._delete_listed()

    def _delete_listed(self) -> None:
        names = [name for files in self._files.values() for name in files]
        # Manifests go first, so that an interruption leaves no Dataset that lacks shards.
        self._root.delete([name for name in names if name.endswith(f"/{MANIFEST}")])
        self._root.delete([name for name in names if not name.endswith(f"/{MANIFEST}")])
        for name, upload_id in self._uploads:
            self._root.abort_upload(name, upload_id)
        self.deleted = True

    def prune(self) -> None:
        """Delete stale reuse records. They are only a cache, so the user is not asked."""
        prune_reuse_records(self._root, self._account)

    def _items(self) -> list[_Item]:
        return [
            _Item(self._root.uri(owner), len(files), sum(files.values()))
            for owner, files in self._files.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "items": [vars(item) for item in self._items()],
            "unfinished_uploads": len(self._uploads),
            "in_use": sorted(self._kept),
            "deleted": self.deleted,
            "notices": self.notices,
        }

    def __str__(self) -> str:
        lines = [f"{text.size(item.bytes):>9}  {item.uri}" for item in self._items()]
        if self._uploads:
            lines.append(f"{'':>9}  {text.count(len(self._uploads), 'unfinished upload')}")
        lines += [f"{'in use':>9}  {uri} (kept)" for uri in sorted(self._kept)]
        return "\n".join(lines) or f"Nothing of gbdtlaunch's is in {self._root.location}."


def plan_cleaning(
    to: str | None,
    stack: str | None,
    profile: str | None,
    region: str | None,
    store: RunStore,
) -> Cleaning:
    account = Account(profile, region)
    with aws_errors_as_refused():
        root = open_storage(root_of(account, to, stack) or store.location, account)
        if root.served_by_prefix:
            check_bucket(account, root.location)  # jobs are listed only in its own region
        return Cleaning(root, store, account)
