"""What every RunStore must do. A new kind of store joins by adding itself to `open_at`."""

import multiprocessing
import shutil
from functools import partial
from pathlib import Path

import pytest

from gbdtlaunch.common.aws import Account
from gbdtlaunch.store import leases
from gbdtlaunch.store.layout import RUN_RECORD, SEARCH_RECORD, STUDY_RECORD, owner_of
from gbdtlaunch.store.records import Record
from gbdtlaunch.store.s3 import S3Prefix
from gbdtlaunch.store.workspace_store import WorkspaceStore
from tests.support import eventually, refusal

RUN, STUDY = "run-20250101-000000-abcdef", "study-20250101-000000-abcdef"
RACERS = 4
processes = multiprocessing.get_context("spawn")


class Note(Record):
    text: str = ""


def log_end(files, status):
    with Path("ends.log").open("a") as log:
        print(files.id, status, file=log)


def ends():
    return Path("ends.log").read_text().splitlines()


def open_folder(root, on_end=log_end):
    return WorkspaceStore(Path(root).absolute(), on_end)


def open_bucket(bucket, root, on_end=log_end):
    return open_folder("workspace", on_end).under(f"{bucket}/{root}")


@pytest.fixture(params=["folder", "bucket"])
def open_at(request):
    if request.param == "folder":
        return open_folder
    return partial(open_bucket, request.getfixturevalue("minio").root)


@pytest.fixture
def store(open_at):
    return open_at("root")


def started(store, collection="runs", id=RUN, record=RUN_RECORD):
    files = store.files(collection, id)
    files.save(record, Note())
    return files


def test_files_are_written_read_and_deleted_by_name(store):
    files = store.files("runs", RUN)
    assert (files.read("a/b"), files.exists("a/b"), files.stamp("a/b")) == (None, False, None)
    assert store.list("runs") == []
    files.write("a/b", b"one")
    first = files.stamp("a/b")
    files.write("a/b", b"two")
    assert files.stamp("a/b") not in (None, first)
    assert store.at(files.location).read("a/b") == files.local_file("a/b").read_bytes() == b"two"
    files.delete("a/b", "never-written")
    assert not files.exists("a/b")


def test_an_object_that_is_deleted_between_its_listing_and_its_read_is_absent(minio, monkeypatch):
    prefix, exists = S3Prefix(minio.root, Account()), S3Prefix.exists

    def found_and_then_deleted(self, name):
        found = exists(self, name)
        self.delete([name])
        return found

    prefix.write("end.lock", b"held")
    monkeypatch.setattr(S3Prefix, "exists", found_and_then_deleted)
    assert prefix.read("end.lock") is None


def test_a_missing_or_damaged_record_is_refused_with_its_place(store):
    files = store.files("runs", RUN)
    assert files.uri(RUN_RECORD) in str(refusal(files.load, RUN_RECORD, Note))
    files.write(RUN_RECORD, b"{")
    assert "damaged" in str(refusal(files.load, RUN_RECORD, Note))


def test_the_kind_of_an_id_comes_from_its_record(store):
    started(store, "runs", "study-in-name-only")
    search = started(store, "studies", "nightly", SEARCH_RECORD)
    assert store.find("study-in-name-only").record_name == RUN_RECORD
    assert store.find("nightly").record_name == SEARCH_RECORD
    assert store.find(search.location).id == "nightly"
    assert "this is a search" in str(refusal(store.find, "nightly", RUN_RECORD))
    assert "nightly" in refusal(store.find, "nightyl").remedy


def test_a_listing_is_sorted_and_has_runs_without_a_record(store):
    started(store, id="b")
    store.files("runs", "a").write("config.yaml", b"")
    started(store, id="c").discard()
    listed = [(each.id, each.record_name) for each in store.list("runs")]
    assert listed == [("a", None), ("b", RUN_RECORD)]


def test_a_run_under_another_root_is_found_once_it_is_registered(open_at):
    store = open_folder("workspace")
    run = started(store.under(open_at("elsewhere").location))
    shutil.rmtree("workspace", ignore_errors=True)
    refusal(store.find, RUN)
    store.register(run)
    assert store.find(RUN).location == store.list("runs")[0].location == run.location


def test_a_study_finds_its_run_after_the_folder_has_moved():
    store = open_folder("root")
    reference = started(store, "studies", STUDY, STUDY_RECORD).reference_to(started(store))
    shutil.move("root", "moved")
    assert open_folder("moved").find(STUDY).follow(reference).exists(RUN_RECORD)


def test_a_study_finds_its_run(store):
    run, study = started(store), started(store, "studies", STUDY, STUDY_RECORD)
    assert store.find(STUDY).follow(study.reference_to(run)).location == run.location


def test_a_growing_file_is_read_from_where_the_reader_left_off(store):
    files = started(store)
    assert files.read_from("log", 0) == b""
    files.write("log", b"one two")
    assert [files.read_from("log", start) for start in (0, 4, 7)] == [b"one two", b"two", b""]


def test_what_is_written_in_a_checkout_is_stored(store):
    files = started(store)
    files.write("in", b"read")
    with files.checkout("in") as folder:
        (folder / "out").write_bytes((folder / "in").read_bytes().upper())
    assert store.find(RUN).read("out") == (files.fetch() / "out").read_bytes() == b"READ"


def test_a_record_is_created_once_even_with_the_same_content(store):
    files = store.files("runs", RUN)
    assert [files.create(RUN_RECORD, Note()) for _ in range(2)] == [True, False]


def race(open_at, number, barrier):
    files = open_at("root").files("runs", RUN)
    barrier.wait()
    if files.create(RUN_RECORD, Note(text=str(number))):
        Path(f"winner-{number}").touch()
    barrier.wait()
    files.record_end(1, "completed", "done")
    assert ends()  # no caller returns before the hook has run


def test_of_racing_processes_one_creates_the_run_and_one_calls_the_hook(store, open_at):
    barrier = processes.Barrier(RACERS)
    racers = [processes.Process(target=race, args=(open_at, n, barrier)) for n in range(RACERS)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * RACERS
    [winner] = Path().glob("winner-*")
    assert winner.name == f"winner-{store.find(RUN).load(RUN_RECORD, Note).text}"
    assert ends() == [f"{RUN} done"]


def test_the_hook_is_called_once_for_each_launch(store):
    files = started(store)
    for launch, state in [(1, "failed"), (1, "failed"), (2, "completed"), (2, "completed")]:
        files.record_end(launch, state, state)
    assert ends() == [f"{RUN} failed", f"{RUN} completed"]
    stored = [path.name for path in files.local_folder().iterdir()]
    assert all(owner_of(f"runs/{RUN}/{name}") for name in stored)  # or `clean` would leave it


def test_a_hook_that_fails_is_called_again(store, open_at):
    with pytest.raises(ZeroDivisionError):
        started(open_at("root", lambda *_: 1 / 0)).record_end(1, "completed", "first")
    store.find(RUN).record_end(1, "completed", "second")
    assert ends() == [f"{RUN} second"]


def hold(open_at):
    with open_at("root").files("runs", RUN).lease("launch.lock"):
        processes.Event().wait()


def test_a_lease_lasts_as_long_as_its_process(store, open_at, monkeypatch):
    files = store.files("runs", RUN)
    holder = processes.Process(target=hold, args=(open_at,))
    holder.start()
    try:
        eventually(lambda: files.is_leased("launch.lock"))
        assert (files.is_leased(), files.is_leased("other.lock")) == (True, False)
    finally:
        holder.kill()
        holder.join()
    with monkeypatch.context() as patch:  # the holder is dead, so a short wait is safe
        patch.setattr(leases, "LAPSE_SECONDS", 0.2)
        patch.setattr(leases, "RENEW_SECONDS", 0.05)
        eventually(lambda: not files.is_leased())
    with files.lease("launch.lock"):
        assert files.is_leased("launch.lock")
