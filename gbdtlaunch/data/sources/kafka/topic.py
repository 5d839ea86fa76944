"""A kafka:// URL. With `id` and `offsets` it names the same messages for good."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote

from ....common.errors import Refused
from ....config.source_url import with_secrets
from ....store import workspace

_URL = re.compile(r"(?i)kafka://([^/?@\s]+)/([A-Za-z0-9._-]+)/?(?:\?(.*))?")
_RANGE = re.compile(r"(\d{1,9}):(\d{1,18})-(\d{1,18})", re.ASCII)
_FORM = "Write it as kafka://HOST:PORT/TOPIC, with ?config=FILE for client settings such as SASL."


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str
    config: str | None = None  # the absolute path of the client's settings
    id: str | None = None  # a topic that is deleted and created again has another
    offsets: Mapping[int, range] | None = None  # by partition

    @classmethod
    def parse(cls, url: str) -> Self:
        if with_secrets(url) != url:
            raise Refused("a topic's URL cannot hold a password or a token", url, _FORM)
        if not (parts := _URL.fullmatch(url)):
            raise Refused("this is not the URL of a topic", url, _FORM)
        pairs = (pair.partition("=") for pair in (parts[3] or "").split("&") if pair)
        given = {key: unquote(value) for key, _, value in pairs}
        if unknown := sorted(given.keys() - {"config", "id", "offsets"}):
            raise Refused(f"a topic's URL has no parameter {unknown[0]!r}", url, _FORM)
        config = str(workspace.absolute(given["config"])) if "config" in given else None
        offsets = _ranges(given["offsets"], url) if "offsets" in given else None
        return cls(parts[1], parts[2], config, given.get("id") or None, offsets)

    @property
    def place(self) -> str:
        return f"kafka://{self.brokers}/{self.name}"

    @property
    def url(self) -> str:
        ranges = (f"{n}:{each.start}-{each.stop}" for n, each in (self.offsets or {}).items())
        given = {"config": self.config, "id": self.id, "offsets": ",".join(ranges)}
        query = "&".join(f"{key}={quote(value, '/:,')}" for key, value in given.items() if value)
        return f"{self.place}?{query}" if query else self.place


def _ranges(text: str, url: str) -> dict[int, range]:
    ranges: dict[int, range] = {}
    for found in map(_RANGE.fullmatch, text.split(",")):
        if not found or int(found[1]) in ranges or int(found[2]) > int(found[3]):
            remedy = "Write each partition once, as in offsets=0:100-250,1:0-80."
            raise Refused("the offsets are not ranges of partitions", url, remedy)
        ranges[int(found[1])] = range(int(found[2]), int(found[3]))
    return ranges
