"""A lease: an object in S3 that one live process holds, by writing it again and again.

S3's conditional writes decide who holds it. No clocks are compared: a lease has lapsed when
another process has watched it stay the same for long enough.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..common.aws import AwsError
from ..common.console import log
from ..runtime.util.retrying import poll
from .locks import Busy

if TYPE_CHECKING:
    from .s3 import S3Prefix

RENEW_SECONDS, LAPSE_SECONDS = 5.0, 30.0

_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class _Lease:
    def __init__(self, prefix: "S3Prefix", name: str) -> None:
        self._prefix, self._name = prefix, name
        self._holder, self._writes = secrets.token_hex(16), 0
        self._etag: str | None = None
        self._lock = threading.Lock()

    def acquire(self) -> None:
        if found := self._stored_etag():
            log.info("Waiting to see whether %s is still held.", self._prefix.uri(self._name))
            if poll(
                lambda: self._stored_etag() != found, seconds=LAPSE_SECONDS, pause=RENEW_SECONDS / 2
            ):
                raise Busy
        self._etag = found
        self.renew()

    def renew(self) -> None:
        """Raise Busy if another process has taken the lease."""
        with self._lock:
            self._writes += 1
            content = f"{self._holder} {self._writes}\n".encode()
            condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
            try:
                answer = self._prefix.call(
                    "put_object", self._name, Body=content, **condition, **self._prefix.encryption
                )
                self._etag = answer["ETag"]
            except AwsError as error:
                if error.code not in _LOST_RACE:
                    raise
                # The winner may be an earlier write of ours, whose answer was lost.
                etag, stored = self._stored_etag(), self._prefix.read(self._name) or b""
                if not stored.startswith(self._holder.encode()):
                    raise Busy from None
                self._etag = etag

    def keep_until(self, done: threading.Event) -> None:
        with suppress(Busy):
            while not done.wait(RENEW_SECONDS):
                with suppress(AwsError):  # an outage: the holder renews before it relies on it
                    self.renew()

    def release(self) -> None:
        with suppress(Busy, AwsError):  # a lease that is not deleted lapses by itself
            self.renew()
            self._prefix.delete([self._name])

    def _stored_etag(self) -> str | None:
        found = self._prefix.listing(self._name).get(self._name)
        return found.stamp if found else None


@contextmanager
def leased(prefix: "S3Prefix", name: str) -> Iterator[Callable[[], None]]:
    """Hold a lease for the block. This implements `Storage.exclusive` on S3."""
    lease, done = _Lease(prefix, name), threading.Event()
    lease.acquire()
    keeper = threading.Thread(target=lease.keep_until, args=(done,), daemon=True)
    keeper.start()
    try:
        yield lease.renew
    finally:
        done.set()
        keeper.join()
        lease.release()
