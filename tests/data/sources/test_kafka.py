"""Topics, read from the client's own mock broker."""

import io
import json
import logging
import shutil
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv

import gbdtlaunch
from gbdtlaunch.data.readers.formats import messages
from gbdtlaunch.data.sources.kafka.client import Client, connected
from gbdtlaunch.data.sources.kafka.topic import Topic
from tests.data.preprocess.support import features, in_order, noted
from tests.kafka_broker import Broker
from tests.support import cli_json, refusal, write

FETCH, OFFSET_COMMIT, JOIN_GROUP = 1, 8, 11
SECRET = "hunter2-of-kafka"
HOUR = 3_600_000


@pytest.fixture
def broker():
    with closing(Broker()) as started:
        yield started


@pytest.fixture
def topic(broker):
    return broker.create()


def rows(start, end):
    return [{"y": n % 2, "n": n} for n in range(start, end)]


def shard(source, **options):
    return in_order(source, label="y", task="binary", **options)


def numbers(dataset):
    return [row[0] for row in features(dataset)]


def ranges(dataset):
    return [tuple(each.version.values()) for each in dataset.manifest.sources]


def ipc(*batches, new=pa.ipc.new_stream):
    sink, batches = io.BytesIO(), list(map(pa.RecordBatch.from_pylist, batches))
    with new(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


def test_a_skewed_topic_gives_even_shards_and_commits_nothing(broker, topic, small_splits):
    broker.send(rows(0, 190), 0)
    broker.send(rows(190, 200), 2)
    dataset = gbdtlaunch.shard(topic, label="y", shards=4)
    assert [each.rows for each in dataset.manifest.train] == [50] * 4
    assert sorted(numbers(dataset)) == list(range(200))
    assert ranges(dataset) == [(0, 0, 190), (2, 0, 10)]
    [pinned] = dataset.manifest.tables("train")
    assert pinned.endswith("&offsets=0:0-190,1:0-0,2:0-10")
    assert dataset.manifest.model_dump_json().count("offsets=") == 1
    assert broker.requests() & {FETCH, OFFSET_COMMIT, JOIN_GROUP} == {FETCH}

    assert gbdtlaunch.shard(topic, label="y", shards=4).id == dataset.id
    assert FETCH not in broker.requests()


def test_every_row_of_every_form_of_message_is_read(broker, topic):
    one = [json.dumps(row).encode() for row in rows(0, 20)]
    forms = [one[0], json.dumps(rows(1, 2)[0], indent=1), rows(2, 4), one[4] + b"\n" + one[5]]
    forms += [b"\0\0\0\0\7" + one[6], None, ipc(rows(7, 9), rows(9, 10))]
    forms += [ipc(rows(10, 11), rows(11, 12), new=pa.ipc.new_file)]
    forms += [ipc(rows(12, 13)) + ipc(rows(13, 14)), ipc([{"n": 14.0, "y": 0}]), one[15]]
    broker.send(forms)
    broker.send([None], 1)
    dataset = shard(topic)
    assert numbers(dataset) == list(range(16))
    assert noted(dataset, "tombstones")


@pytest.mark.parametrize("encode", [dict, lambda row: ipc([row])])
def test_a_key_that_a_message_lacks_is_missing(broker, topic, encode):
    broker.send(map(encode, [{"y": 0, "a": 1.5}, {"b": 2.5, "y": 1}]))
    broker.send(map(encode, [{"c": 3.5, "y": 1, "a": 4.5}]), 1)
    dataset = shard(topic)
    assert dataset.features == ["a", "b", "c"]
    assert features(dataset) == [[1.5, None, None], [None, 2.5, None], [4.5, None, 3.5]]


@pytest.mark.parametrize("bad", [b"\0\0\0\0\1\x06a\nb", b'{"y": 1', b"7", ipc(rows(0, 9))[:-30]])
def test_a_message_that_is_no_row_is_refused_by_its_offset(broker, topic, bad):
    broker.send([rows(0, 3), None, bad, *rows(3, 5)])
    assert "offset 2 " in refusal(shard, topic).cause
    assert numbers(shard(topic, bad_rows="skip")) == list(range(5))


@pytest.mark.parametrize("value", [b"avro", b"{}"])
def test_a_partition_of_nothing_but_such_messages_is_not_taken_for_empty(broker, topic, value):
    broker.send(rows(0, 4))
    broker.send([value], 1)
    assert "partition 1" in refusal(shard, topic).place


@given(st.binary(min_size=1) | st.text('{}[]",:1a \n\r', min_size=1).map(str.encode))
def test_any_message_gives_lines_that_are_each_a_row_or_a_fault(value):
    lines = messages._lines(value)
    assert all(line.strip() and b"\n" not in line for line in lines)
    assert lines or json.loads(value) == []


def test_since_goes_on_exactly_where_a_dataset_ended(broker, topic):
    broker.send(rows(0, 4), 0)
    broker.send(rows(4, 8), 1)
    first = shard(topic)
    assert "no messages since" in refusal(shard, topic, since=first).cause
    broker.send(rows(8, 12), 2)
    second = shard(topic, since=first)
    broker.send(rows(12, 14), 0)
    broker.send(rows(14, 16), 2)
    third = shard(topic, since=second.location)
    assert numbers(first) + numbers(second) + numbers(third) == list(range(16))
    assert ranges(third) == [(0, 4, 6), (2, 4, 6)]


def test_a_topic_with_nothing_new_keeps_its_place_beside_another(broker, topic):
    both = [topic, broker.create(1, "other")]
    broker.send(rows(0, 2))
    broker.send(rows(2, 4), topic="other")
    first = shard(both)
    broker.send(rows(4, 6))
    second = shard(both, since=first)
    broker.send(rows(6, 8), topic="other")
    assert numbers(shard(both, since=second)) == [6, 7]


def test_equal_rows_at_other_offsets_are_another_dataset(broker, topic):
    broker.send(rows(0, 4))
    first = shard(topic)
    broker.send(rows(0, 4))
    assert ranges(shard(topic, since=first)) == [(0, 4, 8)]


def test_a_partition_that_was_added_is_read_from_its_start(broker, topic):
    broker.send(rows(0, 4))
    broker.send(rows(4, 8), 2)
    before = shard(f"{topic}?offsets=0:0-4,1:0-0")  # the mock cannot add a partition
    assert numbers(shard(topic, since=before)) == [4, 5, 6, 7]
    broker.expire(2, 1)
    assert "expired" in refusal(shard, topic, since=before).cause


def test_messages_that_arrive_during_a_read_are_left_for_the_next(broker, topic, monkeypatch):
    broker.send(rows(0, 4))
    read = Client.messages
    with monkeypatch.context() as patch:
        patch.setattr(Client, "messages", lambda *given: broker.send(rows(4, 8)) or read(*given))
        first = shard(topic)
    assert [numbers(first), numbers(shard(topic, since=first))] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_offsets_that_hold_no_message_do_not_stall_a_read(broker, topic):
    producer = broker.producer(**{"transactional.id": "ours"})
    producer.init_transactions(60)
    for start in (0, 2):
        producer.begin_transaction()
        for row in rows(start, start + 2):
            producer.produce("events", json.dumps(row), partition=0)
        producer.commit_transaction(60)
    dataset = shard(topic)
    assert (numbers(dataset), ranges(dataset)) == ([0, 1, 2, 3], [(0, 0, 6)])
    assert numbers(shard(f"{topic}?offsets=0:0-3")) == [0, 1]


def test_expired_offsets_are_refused(broker, topic):
    broker.send(rows(0, 4))
    first = shard(topic)
    broker.send(rows(4, 10))
    broker.expire(0, 4)
    assert numbers(shard(topic, since=first)) == list(range(4, 10))
    broker.expire(0, 6)
    assert "from 4 to 5 have expired" in refusal(shard, topic, since=first).cause
    assert "expired" in refusal(shard, first.manifest.tables("train"), seed=1).cause
    assert numbers(shard(topic)) == [6, 7, 8, 9]


def test_offsets_that_expire_during_a_read_are_refused(broker, topic):
    broker.send(rows(0, 4))
    write("fetch.error.backoff.ms=1", "client.properties")
    with connected(Topic.parse(f"{topic}?config=client.properties")) as client:
        broker.expire(0, 2)
        assert "expired" in refusal(list, client.messages(0, range(4))).cause


def test_a_topic_that_was_created_again_is_refused(broker, topic):
    broker.send(rows(0, 4))
    first = shard(topic)
    broker.delete()
    broker.create()
    broker.send(rows(10, 14))
    assert numbers(shard(topic)) == [10, 11, 12, 13]
    broker.send(rows(14, 20))
    assert "created again" in refusal(shard, topic, since=first).cause
    assert "created again" in refusal(shard, first.manifest.tables("train"), seed=1).cause


def test_without_its_id_a_topic_that_is_shorter_is_refused():
    with closing(Broker(has_controller=False)) as broker:
        topic = broker.create(1)
        broker.send(rows(0, 6))
        first = shard(topic)
        broker.delete()
        broker.create(1)
        broker.send(rows(0, 4))
        assert "created again" in refusal(shard, topic, since=first).cause


def test_since_takes_a_time(broker, topic):
    for hour in (1, 2, 3):
        broker.send(rows(2 * hour, 2 * hour + 2), timestamp=hour * HOUR)
    broker.send(rows(0, 2), 1, timestamp=HOUR)
    assert numbers(shard(topic, since="1970-01-01T02:00")) == [4, 5, 6, 7]
    assert numbers(shard(topic, since="1970-01-01T04:00", timezone="Europe/Paris")) == [6, 7]
    broker.expire(0, 2)
    assert numbers(shard(topic, since=datetime(1970, 1, 1, 2, 30, tzinfo=UTC))) == [6, 7]
    assert "02:00:00" in refusal(shard, topic, since="1970-01-01T01:30Z").remedy


def test_since_a_time_is_refused_if_expired_messages_may_be_of_that_time(broker, topic):
    for hour in (1, 3):
        broker.send(rows(2 * hour, 2 * hour + 2), timestamp=hour * HOUR)
    broker.send(rows(10, 12), 1, timestamp=3 * HOUR)
    broker.expire(0, 1)
    remedy = refusal(shard, topic, since="1970-01-01T01:00Z").remedy
    assert numbers(shard(topic, since=remedy.split()[2].rstrip(","))) == [6, 7, 10, 11]
    broker.expire(1, 2)
    error = refusal(shard, topic, since="1970-01-01T02:00Z")
    assert "every message of partition 1 has expired" in error.cause
    assert numbers(shard(error.remedy.split("'")[1])) == [6, 7]


def test_since_must_name_something_that_read_the_topic(broker, topic):
    broker.send(rows(0, 4))
    of_a_file = shard(write("y,n\n0,1\n1,2\n"))
    assert "did not read" in refusal(shard, topic, since=of_a_file).cause
    assert refusal(shard, topic, since="yesterday").place == "--since yesterday"
    assert refusal(shard, f"{topic}?offsets=0:0-4", since="2020-01-01").place == "--since"


def test_a_broken_connection_gives_an_error_and_no_dataset(broker, topic, workspace, monkeypatch):
    for start in (0, 4):
        broker.send(rows(start, start + 4))
    read = Client.messages

    def breaking(client, partition, offsets):
        yield from read(client, partition, offsets[:4])
        broker.call("broker_set_down", 1)
        client._settings["socket.timeout.ms"] = "300"
        yield from read(client, partition, offsets[4:])

    monkeypatch.setattr(Client, "messages", breaking)
    with pytest.raises(gbdtlaunch.Error, match="partition 0 gave nothing"):
        shard(topic)
    assert not list(workspace.glob("datasets/*/manifest.json"))


def test_settings_come_from_a_file_and_its_secrets_go_nowhere(broker, topic, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    broker.send(rows(0, 4))
    good = f"# ours\nsasl.password = {SECRET}\nenable.auto.commit=true\nisolation.level=x\n"
    url, errors = f"{topic}?config=client.properties", []
    write(good, "client.properties")
    assert numbers(shard(url)) == [0, 1, 2, 3]
    assert OFFSET_COMMIT not in broker.requests()
    for bad in (f"sasl.password {SECRET}", f"{SECRET}==", f"sasl.jaas.config=x '{SECRET}';"):
        write(good + bad, "client.properties")
        errors.append(refusal(shard, url))
    write(f"{good}security.protocol={SECRET}", "client.properties")
    errors.append(refusal(shard, url))
    errors.append(refusal(shard, topic.replace("//", f"//me:{SECRET}@")))
    errors.append(refusal(shard, f"{topic}?sasl.password={SECRET}"))
    assert errors[0].place.endswith("client.properties, line 5")
    Path("client.properties").unlink()
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert SECRET not in repr([errors, stored, capfd.readouterr(), caplog.text])


@pytest.mark.slow
def test_a_login_that_fails_is_refused_without_its_password(topic, capfd):
    sasl = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\n"
    write(f"{sasl}sasl.password={SECRET}", "client.properties")
    refused = refusal(shard, f"{topic}?config=client.properties")
    assert "SASL" in refused.cause
    assert SECRET not in repr([refused, capfd.readouterr()])


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        ("", "not the URL"),
        ("/events", "no messages"),
        ("/absent", "Unknown topic"),
        ("/events?since=1", "no parameter 'since'"),
        ("/events?offsets=0:5-1", "not ranges"),
        ("/events?offsets=7:0-1", "no partition 7"),
        ("/events?config=absent", "cannot be read"),
    ],
)
def test_a_url_that_gives_no_rows_is_refused(broker, topic, end, cause):
    assert cause in refusal(shard, f"kafka://{broker.address}{end}").cause


@given(st.text(min_size=1).filter(lambda text: text.isprintable()), st.integers(0, 2**50))
def test_a_topics_url_reads_back(text, end):
    topic = Topic("a:1,b:2", "t", str(Path("/etc", text.strip("/"))), text, {3: range(end)})
    assert Topic.parse(topic.url) == topic


def test_a_sweep_over_a_data_option_requires_fixed_offsets(broker, topic):
    vary = {"data.seed": [1, 2]}
    assert "?offsets=" in refusal(gbdtlaunch.sweep, topic, vary=vary).remedy
    assert "not 4" in refusal(gbdtlaunch.sweep, f"{topic}?offsets=0:0-4", vary=vary).cause


def test_a_missing_client_names_its_extra(topic, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert 'pip install ".[kafka]"' in refusal(shard, topic).remedy


@pytest.mark.slow
def test_a_chain_of_runs_learns_each_message_once(broker, topic, workspace):
    def read_by(run):
        return ranges(gbdtlaunch.Dataset(run.to_dict()["dataset"]))

    broker.send(rows(0, 40))
    options = {"label": "y", "rounds": 2, "name": "first"}
    first = gbdtlaunch.train(topic, **options)
    gbdtlaunch.promote(first, "live")
    broker.send(rows(40, 80), 1)
    broker.requests()
    assert gbdtlaunch.train(topic, **options).id == first.id
    assert not broker.requests()

    shutil.rmtree(workspace / "datasets")  # a run knows its offsets without its Dataset
    write(json.dumps({"data": {"source": topic, "since": "@live"}}), "next.yaml")
    id = cli_json("train", "--config", "next.yaml", "--from", "@live", "--rounds", 2)["run"]
    second = gbdtlaunch.Run(id)
    assert read_by(second) == [(1, 0, 40)]

    broker.send(rows(80, 100), 2)
    assert gbdtlaunch.predict(second, topic, since=second).rows == 20
    assert gbdtlaunch.evaluate(second, topic, since=second, against=first).rows == 20
    shutil.rmtree(workspace / "datasets")
    assert gbdtlaunch.replay(second).to_dict()["dataset"] == second.to_dict()["dataset"]
    gbdtlaunch.promote(second, "live")  # the replay still goes on from where its parent ended
    assert read_by(gbdtlaunch.replay(second, topic)) == [(1, 0, 40), (2, 0, 20)]


@pytest.mark.slow
def test_out_of_fold_predictions_are_of_the_rows_that_were_searched(broker, topic, monkeypatch):
    broker.send(rows(0, 20))
    first = shard(topic)
    broker.send(rows(20, 60), 1)
    read = Client.messages
    monkeypatch.setattr(Client, "messages", lambda *given: broker.send(rows(0, 2)) or read(*given))
    search = {"label": "y", "trials": 1, "folds": 2, "rounds": 2}
    gbdtlaunch.tune(topic, since=first, out="held.csv", carry="n", **search)
    assert csv.read_csv("held.csv")["n"].to_pylist() == list(range(20, 60))
