from hashlib import sha256
from pathlib import Path

from gbdtlaunch.common.aws import Account
from gbdtlaunch.runs.provenance import changes_since, provenance_of
from tests.support import dataset_for, write


def test_a_large_source_has_the_hash_of_its_blocks_hashes(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.sources.files.HASHED_BYTES", 1000)

    [source] = dataset_for(rows=50).manifest.sources

    data = Path("data.csv").read_bytes()
    digests = [sha256(data[at : at + 1000]).hexdigest() for at in range(0, len(data), 1000)]
    assert len(digests) > 1
    assert source.sha256 == sha256("".join(digests).encode()).hexdigest()


def test_a_large_source_that_was_hashed_whole_has_not_changed(monkeypatch):
    dataset = dataset_for(rows=50)
    assert dataset.manifest.sources[0].sha256 == sha256(Path("data.csv").read_bytes()).hexdigest()
    saved = provenance_of(dataset, [1], [])
    monkeypatch.setattr("gbdtlaunch.data.sources.files.HASHED_BYTES", 1000)

    assert list(changes_since(saved, dataset, [1], Account())) == []
    write("1,2\n")
    assert "has changed" in next(changes_since(saved, dataset, [1], Account()))
