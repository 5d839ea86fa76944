"""A topic as a table: each partition's messages, up to where it ended when the read began."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

from ....common.errors import Refused
from ....common.executor import Shared
from ....config.source_url import scheme_of
from ....config.spec import DataSpec
from ..base import Context, Source
from ..files import File, Messages
from .client import Client, connected
from .topic import Topic


class KafkaSource(Source):
    def __init__(self, given: str) -> None:
        super().__init__(given)
        self._topic = Topic.parse(given)
        self.options = ("since",) if self._topic.offsets is None else ()

    @property
    def unopened_name(self) -> str:
        return self.name

    def files(self, context: Context) -> list[File]:
        topic = self._topic if self._topic.offsets else _with_offsets(self._topic, context)
        assert topic.offsets
        filled = [partition for partition, offsets in topic.offsets.items() if offsets]
        if not (filled or context.has_several):
            since = f" since {context.spec.since}" if context.spec.since else ""
            raise Refused(f"the topic has no messages{since}", topic.place, "Try again later.")
        url = topic.url
        # A topic with nothing new still gets a file, by which the manifest records where it ended.
        return [_file(topic, url, n, topic.offsets[n]) for n in filled or [min(topic.offsets)]]


def start_time(spec: DataSpec) -> datetime | None:
    """The time that `since` gives. None if it names a Dataset or a run."""
    try:
        time = datetime.fromisoformat(spec.since or "")
    except ValueError:
        return None
    zone = ZoneInfo(spec.timezone) if spec.timezone else UTC
    return time if time.tzinfo else time.replace(tzinfo=zone)


def _file(topic: Topic, url: str, partition: int, offsets: range) -> File:
    name = f"{topic.place}, partition {partition} from offset {offsets.start}"
    return File(
        name,
        origin=name,
        stamp=(url,) if topic.id else None,
        fetch=partial(_fetch, replace(topic, offsets=None), partition, offsets),
        source=url,
        version={"partition": partition, "start": offsets.start, "end": offsets.stop},
    )


@contextmanager
def _fetch(topic: Topic, partition: int, offsets: range, shared: Shared) -> Iterator[Messages]:
    with connected(topic) as client:
        if partition not in client.partitions():
            raise _lacks(topic, partition)
        client.check_id(topic.id)
        client.check_kept(partition, offsets, client.kept(partition))
        yield Messages((m.offset(), m.value()) for m in client.messages(partition, offsets))


def _with_offsets(topic: Topic, context: Context) -> Topic:
    with connected(topic) as client:
        kept = {partition: client.kept(partition) for partition in client.partitions()}
        ids = client.ids()
        client.check_id(topic.id)
        if time := start_time(context.spec):
            starts = _starts_at(time, topic, kept, client)
        elif context.spec.since:
            starts = _ends_of_earlier(topic, ids, client, context.spec)
        else:
            starts = {partition: offsets.start for partition, offsets in kept.items()}
        if lost := starts.keys() - kept.keys():
            raise _lacks(topic, min(lost))
        # A partition that was added since then is read from its first message.
        ranges = {n: range(starts.get(n, 0), offsets.stop) for n, offsets in kept.items()}
        for partition, offsets in ranges.items():
            client.check_kept(partition, offsets, kept[partition])
    return replace(topic, id=next(iter(ids), None), offsets=ranges)


def _ends_of_earlier(
    topic: Topic, ids: Sequence[str], client: Client, spec: DataSpec
) -> dict[int, int]:
    read = [Topic.parse(url) for url in spec.earlier_tables if scheme_of(url) == "kafka"]
    if not (read := [each for each in read if each.name == topic.name and each.offsets]):
        remedy = "Name a Dataset or a run of this topic, or give a time."
        raise Refused(f"it did not read the topic {topic.name!r}", f"--since {spec.since}", remedy)
    if not (same := [each for each in read if each.id in (*ids, None)]):
        client.check_id(read[0].id)
    ends = ((n, offsets.stop) for each in same for n, offsets in (each.offsets or {}).items())
    return dict(sorted(ends))  # which keeps a partition's last end


def _starts_at(
    time: datetime, topic: Topic, kept: Mapping[int, range], client: Client
) -> dict[int, int]:
    """Each partition's first offset at `time`, provided that nothing later can have expired."""
    wanted = round(time.timestamp() * 1000)
    oldest = {n: client.first_time(n, offsets) for n, offsets in kept.items() if offsets.start}
    starts = {n: client.offset_at(n, wanted, offsets) for n, offsets in kept.items()}
    if emptied := [str(partition) for partition, first in oldest.items() if first is None]:
        cause = (
            f"every message of partition {', '.join(emptied)} has expired, so it is not known "
            "whether any came after --since"
        )
        left = replace(topic, offsets={n: range(starts[n], kept[n].stop) for n in kept})
        remedy = f"To read what is left from that time, give '{left.url}' with no --since."
        raise Refused(cause, topic.place, remedy)
    # An expired message may have the same time as the oldest that is kept.
    if (latest := max(filter(None, oldest.values()), default=wanted - 1)) >= wanted:
        first = datetime.fromtimestamp((latest + 1) / 1000, UTC).isoformat(timespec="milliseconds")
        cause = f"messages from before {first} have expired, and --since is earlier"
        raise Refused(cause, topic.place, f"Give --since {first}, or leave it out to read all.")
    return starts


def _lacks(topic: Topic, partition: int) -> Refused:
    cause = f"the topic has no partition {partition}, so it is not the one that was read"
    return Refused(cause, topic.place, "Leave out --since to read what the topic has now.")
