"""An id has one key however it is stored, and a table gives each key its numbers."""

import numpy as np
import pyarrow as pa
import pytest

from gbdtlaunch.data.preprocess import ids
from gbdtlaunch.data.readers.spellings import Markers


@pytest.fixture(autouse=True, params=[-1, 1000], ids=["in bulk", "one by one"])
def _both_ways(request, monkeypatch):
    monkeypatch.setattr(ids, "_FEW_CELLS", request.param)


def keys(cells, kind=None, **markers):
    return ids.keys(pa.array(cells, kind), Markers(**markers)).tolist()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([7, None, -12], pa.int8()),
        ([7.0, float("nan"), -12.0], pa.float32()),
        (["7.0", "NA", " -12\t"], pa.string()),
        (["\u00a07", "", "-12.0"], pa.string()),
        ([b"7", None, b"-12"], pa.binary()),
        (["7", None, "-12"], pa.dictionary(pa.int32(), pa.string())),
        (["7", "", "-12"], pa.dictionary(pa.int32(), pa.string())),
    ],
)
def test_an_id_is_its_text(cells, kind):
    assert keys(cells, kind) == keys(["7", None, "-12"])


def test_large_integers_keep_every_digit():
    large = [2**53, 2**53 + 1, 2**64 - 1]
    assert keys(large, pa.uint64()) == keys(list(map(str, large)))
    assert len(set(keys(large, pa.uint64()))) == 3


def test_ids_that_differ_in_any_byte_or_in_length_have_different_keys():
    texts = ["x" * length for length in range(40)] + ["007", "07", "7", "7.5", "None", "é", "e"]
    texts += ["x" * place + "y" + "x" * (39 - place) for place in range(40)]
    texts += ["aaaaaaaabbbbbbbbcccccccc", "aaaaaaaaccccccccbbbbbbbb", "bbbbbbbbaaaaaaaacccccccc"]
    assert len(set(keys(texts))) == len(texts)
    assert len(set(keys(np.arange(200_000)))) == 200_000


def test_a_key_does_not_depend_on_the_cells_around_it():
    texts = ["a", "a long id, of more than 16 bytes", None, "e\u0301", " 3.0", "null", "12345678"]
    together = keys(texts)
    assert together == [keys([text], pa.string())[0] for text in texts]
    assert ids.keys(pa.array(texts).slice(1), Markers()).tolist() == together[1:]
    assert together[3] == keys(["é"])[0]
    assert keys([], pa.string()) == []
    assert keys([b"\xff", b"a"])[1] == together[0]


def test_a_served_row_gets_the_key_that_it_had_in_a_table(monkeypatch):
    random, pieces = np.random.default_rng(0), ["7", "-", ".0", " ", "\n", "\0", "NA", "x" * 7]
    texts = ["".join(random.choice(np.array(pieces, object), n % 7)) for n in range(900)]
    found = keys(texts)
    monkeypatch.setattr(ids, "_FEW_CELLS", 0)
    assert found == keys(texts) == keys([*texts, "é"])[:-1]


def test_markers_make_an_id_missing_in_any_type():
    [missing] = keys([None])
    assert keys([-1], added=("-1.0",)) == keys(["-1.0"], added=("-1",)) == [missing]
    assert keys(["ÖDE"], added=("öde",)) == [missing]
    assert keys(["NA"], removed=("NA",)) != [missing]


def test_the_keys_that_models_store_never_change():
    stored = [15536630006117726384, 2346190442181612240, 0]
    assert keys(["7", "a long id, of more than 16 bytes", None]) == stored


@pytest.mark.parametrize("copies", [1, 1000])
def test_a_packed_table_gives_each_key_its_row_and_any_other_the_last(copies):
    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    packed = ids.pack({"ü": ids.IdTable(np.array([16, 2**63], np.uint64), values)})
    wanted = np.tile(np.array([2**63, 8, 16, 24, 2**64 - 8], np.uint64), copies)
    found = ids.unpack(packed.decode("ascii"))["ü"].look_up(wanted)
    assert found.tolist() == values[[1, 2, 0, 2, 2] * copies].tolist()


@pytest.mark.parametrize("packed", ["", "[]", '{"a": 1}', '{"a": {"keys": "AA==", "values": ""}}'])
def test_other_text_is_not_unpacked(packed):
    with pytest.raises(ValueError):  # noqa: PT011
        ids.unpack(packed)
