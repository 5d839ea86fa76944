"""A connection to a topic, which joins no consumer group and commits nothing."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from ....common.errors import Error, Refused
from ..base import import_client
from .topic import Topic

_DEFAULTS = {
    "client.id": "gbdtlaunch",
    "group.id": "gbdtlaunch",  # the client requires one, though partitions are assigned by hand
    "socket.timeout.ms": "30000",  # also how long a read may go without progress
    "fetch.wait.max.ms": "50",  # a partition's end is known only from a fetch that finds nothing
    "fetch.queue.backoff.ms": "10",
    "queued.max.messages.kbytes": "16384",
}
# Reading each message once depends on these, so a settings file cannot change them.
_FIXED = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.partition.eof": "true",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "allow.auto.create.topics": "false",
    "enable.metrics.push": "false",
}
_SETTING = re.compile(r"([a-z0-9_]+(?:\.[a-z0-9_]+)+)\s*=\s*(.*)")
_SECRET = re.compile(r"passw|passphrase|secret|token|jaas|\.pem$|oauthbearer\.config")
_NO_ID = "AAAAAAAAAAAAAAAAAAAAAA"  # what brokers before 2.8 give for a topic
_LAST_OFFSETS = 100  # enough to hold a message among the markers of transactions
_CHECK = "Check the brokers' address, and the client settings in the file that ?config= names."
_START_AGAIN = "Leave out --since to read what the topic has now."

# Without a logger the client prints to stderr, and may quote its settings.
_silent = logging.Logger("librdkafka")
_silent.disabled = True


@contextmanager
def connected(topic: Topic) -> Iterator["Client"]:
    kafka = import_client("confluent_kafka", "kafka", topic.place)
    client = Client(kafka, topic, _read_settings(topic.config) if topic.config else {})
    try:
        with closing(client.consumer):
            yield client
    except kafka.KafkaException as error:
        raise client.failure(error.args[0]) from None


class Client:
    def __init__(self, kafka: Any, topic: Topic, given: Mapping[str, str]) -> None:
        self._kafka, self._topic = kafka, topic
        self._errors: list[Any] = []
        self._is_reading = False
        self._secrets = [value for key, value in given.items() if value and _SECRET.search(key)]
        fixed = _FIXED | {"bootstrap.servers": topic.brokers, "logger": _silent}
        # The fixed settings go last, so that they also override a setting's other name.
        others = {k: v for k, v in {**_DEFAULTS, **given}.items() if k not in fixed}
        self._settings: dict[str, Any] = others | fixed

    @cached_property
    def consumer(self) -> Any:
        return self._kafka.Consumer(self._settings | {"error_cb": self._errors.append})

    @property
    def _timeout(self) -> float:
        return int(self._settings["socket.timeout.ms"]) / 1000

    def failure(self, error: Any) -> Error:
        reasons = [each for each in self._errors if each.name() != "_ALL_BROKERS_DOWN"]
        detail = "; ".join(dict.fromkeys(_text(each) for each in (error, *reasons[-1:])))
        for secret in sorted(self._secrets, key=len, reverse=True):
            detail = detail.replace(secret, "***")
        kind = Error if self._is_reading else Refused
        return kind(f"the topic cannot be read ({detail})", self._topic.place, _CHECK)

    @cached_property
    def _cluster(self) -> Any:
        """The cluster's metadata. It is asked for in short tries, so that a refusal ends it."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return self.consumer.list_topics(self._topic.name, timeout=2)
            except self._kafka.KafkaException:
                self.consumer.poll(0)  # delivers the errors
                is_down = any(each.name() == "_ALL_BROKERS_DOWN" for each in self._errors)
                if is_down or time.monotonic() > deadline:
                    raise

    def partitions(self) -> list[int]:
        if error := (found := self._cluster.topics[self._topic.name]).error:
            remedy = "Check the topic's name, and that you may read it."
            raise Refused(f"the topic cannot be read ({error.str()})", self._topic.place, remedy)
        return sorted(found.partitions)

    def ids(self) -> list[str]:
        """The topic's id if the brokers tell it, and then the cluster's, which stands in for it."""
        cluster, name, ids = self._cluster, self._topic.name, []
        if cluster.controller_id in cluster.brokers:  # the request would wait for a controller
            from confluent_kafka.admin import AdminClient

            admin, names = AdminClient(self._settings), self._kafka.TopicCollection([name])
            described = admin.describe_topics(names, request_timeout=self._timeout)
            ids.append(str(described[name].result().topic_id))
        return [each for each in (*ids, cluster.cluster_id) if each and each != _NO_ID]

    def check_id(self, expected: str | None) -> None:
        if expected and expected not in self.ids():
            cause = "the topic was created again, or is another cluster's, so its offsets differ"
            raise Refused(cause, self._topic.place, _START_AGAIN)

    def kept(self, partition: int) -> range:
        """The offsets that the brokers keep. They end before the first open transaction."""
        place = self._kafka.TopicPartition(self._topic.name, partition)
        return range(*self.consumer.get_watermark_offsets(place, timeout=self._timeout))

    def check_kept(self, partition: int, offsets: range, kept: range) -> None:
        place = f"{self._topic.place}, partition {partition}"
        if offsets.start < kept.start:
            cause = f"the offsets from {offsets.start} to {kept.start - 1} have expired"
            raise Refused(cause, place, _START_AGAIN)
        if (end := max(offsets.start, offsets.stop)) > kept.stop:
            cause = f"it ends at offset {kept.stop}, not {end}, so it was cut or created again"
            raise Refused(cause, place, _START_AGAIN)

    def first_time(self, partition: int, offsets: range) -> int | None:
        """The time of the first message, in milliseconds."""
        return next((each.timestamp()[1] for each in self.messages(partition, offsets)), None)

    def offset_at(self, partition: int, milliseconds: int, kept: range) -> int:
        """The offset of the first message at or after a time, or else the partition's end."""

        def search(offsets: range) -> int:
            messages = self.messages(partition, offsets)
            later = (each.offset() for each in messages if each.timestamp()[1] >= milliseconds)
            return next(later, kept.stop)

        asked = self._kafka.TopicPartition(self._topic.name, partition, max(milliseconds, 0))
        [found] = self.consumer.offsets_for_times([asked], timeout=self._timeout)
        if found.error:
            raise self.failure(found.error)
        if found.offset >= 0:
            return min(int(found.offset), kept.stop)
        # A broker with no index of times also answers "none". The last messages show if it is so.
        return kept.stop if search(kept[-_LAST_OFFSETS:]) == kept.stop else search(kept)

    def messages(self, partition: int, offsets: range) -> Iterator[Any]:
        """Every committed message in a range. Compaction and transactions leave gaps in it."""
        if not offsets:
            return
        place = self._kafka.TopicPartition(self._topic.name, partition, offsets.start)
        self.consumer.assign([place])
        self._is_reading = True
        position, deadline = None, time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            for message in self.consumer.consume(1000, 0.05):
                if (error := message.error()) is None:
                    if message.offset() < offsets.stop:
                        yield message
                    if message.offset() >= offsets.stop - 1:
                        return
                elif error.name() != "_PARTITION_EOF":
                    if error.name() == "_AUTO_OFFSET_RESET":
                        self.check_kept(partition, offsets, self.kept(partition))
                    raise self.failure(error)
                elif message.offset() >= offsets.stop:
                    return
            if position != (position := self.consumer.position([place])[0].offset):
                deadline = time.monotonic() + self._timeout
        raise self.failure(f"partition {partition} gave nothing for {self._timeout:g} s")


def _text(error: Any) -> str:
    return error if isinstance(error, str) else str(error.str())


def _read_settings(path: str) -> dict[str, str]:
    """librdkafka's `name=value` lines. No error quotes one, as it may hold a secret."""
    try:
        lines = Path(path).read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        remedy = "Check the path. With --on dask, every worker needs the file there."
        cause = f"the client settings cannot be read ({error.strerror})"
        raise Refused(cause, path, remedy) from None
    settings = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := _SETTING.fullmatch(line):
            settings[found[1]] = found[2]
        elif line and not line.startswith("#"):
            remedy = "Write each as name=value, as in security.protocol=SASL_SSL."
            raise Refused("this is not a client setting", f"{path}, line {number}", remedy)
    return settings
