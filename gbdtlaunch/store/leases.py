"""A lease: an object in S3 that one live process holds, by writing it again and again.

S3's conditional writes decide who holds it. No two machines' clocks are compared: a lease has
lapsed when it has stayed the same for long enough, by S3's clock or by that of one who watches.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from ..common.aws import AwsError, translate_aws_errors
from ..common.console import log
from ..runtime.util.retrying import poll
from .locks import Busy

if TYPE_CHECKING:
    from .s3 import S3Prefix

RENEW_SECONDS, LAPSE_SECONDS = 5.0, 30.0

_FIRST_PAUSE_SECONDS = 0.05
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

    def wait(self) -> None:
        """Acquire the lease once its holder has released it, or has died."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            self._etag, age = _look(self._prefix, self._name) or (None, math.inf)
            if age > LAPSE_SECONDS:
                with suppress(Busy):
                    return self.renew()
            time.sleep(pause)
            pause = min(2 * pause, RENEW_SECONDS / 5)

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
                    self._prefix.account.renewing(self.renew)

    def release(self) -> None:
        with suppress(Busy, AwsError):  # a lease that is not deleted lapses by itself
            self.renew()
            self._prefix.delete([self._name])

    def _stored_etag(self) -> str | None:
        found = self._prefix.listing(self._name).get(self._name)
        return found.stamp if found else None


def leased(prefix: "S3Prefix", name: str) -> AbstractContextManager[Callable[[], None]]:
    """Hold a lease for the block, or raise Busy. This implements `Storage.exclusive` on S3."""
    return _held(_Lease(prefix, name), _Lease.acquire)


def wait_for(prefix: "S3Prefix", name: str) -> AbstractContextManager[Callable[[], None]]:
    """Like `leased`, but it waits for as long as another live process has the lease."""
    return _held(_Lease(prefix, name), _Lease.wait)


def is_live(prefix: "S3Prefix", name: str) -> bool:
    """Whether a live process holds the lease.

    After an outage of S3, a holder needs a moment to renew, so an old lease is watched first. It
    is then deleted, so that a holder who was only cut off finds that it has lost the lease.
    """
    if not (found := _look(prefix, name)):
        return False
    etag, age = found
    if age <= LAPSE_SECONDS:
        return True

    def has_changed() -> bool:
        return (_look(prefix, name) or (None, 0))[0] != etag

    if poll(has_changed, seconds=2 * RENEW_SECONDS, pause=RENEW_SECONDS / 5):
        return is_live(prefix, name)
    with suppress(AwsError):
        prefix.call("delete_object", name, IfMatch=etag)
    return False


def is_renewed(prefix: "S3Prefix", name: str) -> bool:
    """Watch the lease until its holder writes it again, or it is released or lapses."""
    if first := _look(prefix, name):
        log.info("Waiting to see whether %s is still held.", prefix.uri(name))
    while first and is_live(prefix, name):
        if (now := _look(prefix, name)) and now[0] != first[0]:
            return True
        time.sleep(RENEW_SECONDS / 5)
    return False


def _look(prefix: "S3Prefix", name: str) -> tuple[str, float] | None:
    """The lease's ETag, and its age in seconds by S3's own clock."""
    key = prefix.key(name)
    with translate_aws_errors(prefix.uri(name)):
        answer = prefix.account.client("s3").list_objects_v2(Bucket=prefix.bucket, Prefix=key)
    for entry in answer.get("Contents", []):
        if entry["Key"] == key:
            now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
            return entry["ETag"], (now - entry["LastModified"]).total_seconds()
    return None


@contextmanager
def _held(lease: _Lease, acquire: Callable[[_Lease], None]) -> Iterator[Callable[[], None]]:
    acquire(lease)
    done = threading.Event()
    keeper = threading.Thread(target=lease.keep_until, args=(done,), daemon=True)
    keeper.start()
    try:
        yield lease.renew
    finally:
        done.set()
        keeper.join()
        lease.release()
