"""Storage under an S3 prefix, with uploads that are parallel, checksummed and resumable."""

import base64
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

from ..common.aws import TRANSFER_THREADS, Account, AwsError, translate_aws_errors
from ..common.console import announce, progress
from ..common.errors import Error, Refused
from . import workspace
from .base import FileInfo, Stage, Storage
from .folder import Folder
from .leases import leased

PART_BYTES = 16 * 2**20
_PARTS_OF_ONE_SIZE = 1000  # then the size doubles, so that S3's 10,000 parts suffice
_LOCATION = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/(.*))?")
_PUT_THREADS = 2  # each holds a part, and many tasks put files at once
_DELETE_BATCH = 1000
_MAX_SINGLE_COPY_BYTES = 5 * 10**9


def is_s3(location: str | None) -> bool:
    return bool(location and location.startswith("s3://"))


def encode_crc32(crc32: int) -> str:
    return base64.b64encode(crc32.to_bytes(4, "big")).decode()


class S3Prefix(Storage):
    served_by_prefix = True  # as SageMaker's channels are

    def __init__(self, location: str, account: Account, kms_key: str | None = None) -> None:
        self.location, self.account = location.rstrip("/"), account
        if not (parts := _LOCATION.fullmatch(self.location)):
            raise Refused("this is not an S3 location", location, "Write it as s3://bucket/prefix.")
        self.bucket, self._prefix = parts[1], f"{parts[2]}/" if parts[2] else ""
        self.kms_key = kms_key
        self.encryption = (
            {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}
        )
        self.may_list_uploads = True  # until S3 denies it

    @property
    def threads(self) -> int:
        return TRANSFER_THREADS

    def within(self, name: str) -> Self:
        return type(self)(self.uri(name), self.account, self.kms_key)

    def region(self) -> str:
        with translate_aws_errors(self.location):
            answer = self.account.client("s3").head_bucket(Bucket=self.bucket)
        return str(answer.get("BucketRegion") or self.account.session.region_name or "us-east-1")

    def check_reachable(self) -> None:
        self.listing("-")  # a cheap request: few names start like this

    def note_reuse(self) -> None:
        if self.encryption:
            announce([f"What is already in {self.location} keeps the encryption that it has."])

    def uri(self, name: str) -> str:
        return f"{self.location}/{name}"

    def key(self, name: str) -> str:
        return self._prefix + name

    def call(self, operation: str, name: str, **arguments: Any) -> Any:
        """Call an S3 API operation on one object."""
        with translate_aws_errors(self.uri(name)):
            method = getattr(self.account.client("s3"), operation)
            return method(Bucket=self.bucket, Key=self.key(name), **arguments)

    def pages(self, operation: str, member: str, **arguments: Any) -> Iterator[Any]:
        with translate_aws_errors(self.location):
            paginator = self.account.client("s3").get_paginator(operation)
            for page in paginator.paginate(Bucket=self.bucket, **arguments):
                yield from page.get(member, [])

    def listing(self, prefix: str) -> dict[str, FileInfo]:
        return {
            entry["Key"].removeprefix(self._prefix): FileInfo(
                entry["Size"], entry["ETag"], entry["LastModified"].timestamp()
            )
            for entry in self.pages("list_objects_v2", "Contents", Prefix=self.key(prefix))
        }

    def exists(self, name: str) -> bool:
        # Not HEAD: to someone who may list only this prefix, a missing key is "denied".
        return name in self.listing(name)

    def read(self, name: str) -> bytes | None:
        if not self.exists(name):
            return None
        try:
            with translate_aws_errors(self.uri(name)):
                return bytes(self.call("get_object", name)["Body"].read())
        except AwsError as error:  # it may have been deleted since the listing, as leases are
            if error.code == "NoSuchKey" or (error.is_denial and not self.exists(name)):
                return None
            raise

    def read_range(self, name: str, start: int, length: int, stamp: str | None = None) -> bytes:
        span, unchanged = f"bytes={start}-{start + length - 1}", {"IfMatch": stamp} if stamp else {}
        answer = self.call("get_object", name, Range=span, **unchanged)
        with translate_aws_errors(self.uri(name)):
            return bytes(answer["Body"].read())

    def crc32(self, name: str) -> int:
        """The CRC-32 from S3's checksum or from `copy`'s metadata, else by reading the object."""
        head = self.call("head_object", name, ChecksumMode="ENABLED")
        whole = head.get("ChecksumType") != "COMPOSITE" and head.get("ChecksumCRC32")
        if (stated := whole or head["Metadata"].get("crc32")) and "-" not in stated:
            return int.from_bytes(base64.b64decode(stated), "big")
        crc32 = 0
        with translate_aws_errors(self.uri(name)):
            for chunk in self.call("get_object", name)["Body"].iter_chunks(2**20):
                crc32 = zlib.crc32(chunk, crc32)
        return crc32

    def write(self, name: str, content: bytes) -> None:
        checksum = encode_crc32(zlib.crc32(content))
        self.call("put_object", name, Body=content, ChecksumCRC32=checksum, **self.encryption)

    def put(self, name: str, path: Path) -> None:
        if (size := path.stat().st_size) < PART_BYTES:
            self.write(name, path.read_bytes())
            return
        upload = _Multipart(self, name, path)
        with ThreadPoolExecutor(_PUT_THREADS) as pool:
            upload.queue(pool, size, is_whole=True)
            upload.complete(Folder(path.parent).crc32(path.name))

    def exclusive(self, name: str) -> AbstractContextManager[Callable[[], None]]:
        return leased(self, name)

    def download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.call("download_file", name, Filename=str(path))

    def copy(self, source: str, name: str, crc32: int) -> None:
        """Copy on the server, and note the checksum in the copy's metadata."""
        from boto3.s3.transfer import TransferConfig

        noted = {"Metadata": {"crc32": encode_crc32(crc32)}, "MetadataDirective": "REPLACE"}
        self.call(
            "copy",
            name,
            CopySource={"Bucket": self.bucket, "Key": self.key(source)},
            ExtraArgs=noted | self.encryption,
            Config=TransferConfig(_MAX_SINGLE_COPY_BYTES, multipart_chunksize=2**29),
        )

    def unfinished_uploads(self, prefix: str) -> list[tuple[str, str]]:
        """List multipart uploads. If that is denied, as in Studio, warn and return none."""
        if not self.may_list_uploads:
            return []
        try:
            uploads = self.pages("list_multipart_uploads", "Uploads", Prefix=self.key(prefix))
            return [(upload["Key"][len(self._prefix) :], upload["UploadId"]) for upload in uploads]
        except AwsError as error:
            if not error.is_denial:
                raise
            self.may_list_uploads = False
            skipped = "Unfinished uploads were not checked, so none is continued or removed"
            announce([f"{skipped}: {error.cause}"])
            return []

    def abort_upload(self, name: str, upload_id: str) -> None:
        self.call("abort_multipart_upload", name, UploadId=upload_id)

    def delete(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _DELETE_BATCH):
            objects = [{"Key": self.key(name)} for name in names[start : start + _DELETE_BATCH]]
            with translate_aws_errors(self.location):
                answer = self.account.client("s3").delete_objects(
                    Bucket=self.bucket, Delete={"Objects": objects, "Quiet": True}
                )
            if failures := answer.get("Errors"):
                failure = failures[0]
                cause = f"the object could not be deleted ({failure['Message']})"
                place = f"s3://{self.bucket}/{failure['Key']}"
                raise Error(cause, place, "Check for s3:DeleteObject, and for a lock on it.")

    @contextmanager
    def stage(self, inputs: Sequence[Path] = (), source: Path | None = None) -> Iterator[Stage]:
        with (
            nullcontext(source) if source else self._scratch(inputs) as folder,
            closing(Upload(folder, self)) as upload,
        ):
            yield upload

    def _work_path(self, suffix: str) -> Path:
        return workspace.home() / "datasets" / f".{self.location.rpartition('/')[2]}.{suffix}"


class _Multipart:
    """One object's upload. It resumes an interrupted one, and keeps the parts that match."""

    def __init__(self, target: S3Prefix, name: str, path: Path) -> None:
        self._target, self._name, self._path = target, name, path
        self.parts: list[Future[dict[str, Any]]] = []
        self.queued_bytes = 0
        self._stored: dict[int, Any] = {}
        self.is_complete = False
        if begun := [upload for key, upload in target.unfinished_uploads(name) if key == name]:
            self._id = begun[-1]
            self._stored = self._stored_parts()
        else:
            options = {"ChecksumAlgorithm": "CRC32", "ChecksumType": "FULL_OBJECT"}
            created = target.call("create_multipart_upload", name, **options, **target.encryption)
            self._id = created["UploadId"]

    def _stored_parts(self) -> dict[int, Any]:
        key = self._target.key(self._name)
        try:
            parts = self._target.pages("list_parts", "Parts", Key=key, UploadId=self._id)
            return {part["PartNumber"]: part for part in parts}
        except AwsError as error:
            if not error.is_denial:
                raise
            announce([f"All of {self._name} is sent again: {error.cause}"])
            return {}

    @property
    def part_bytes(self) -> int:
        return PART_BYTES << len(self.parts) // _PARTS_OF_ONE_SIZE

    def queue(self, pool: ThreadPoolExecutor, size: int, is_whole: bool) -> None:
        """Upload the full parts in the first `size` bytes, and with `is_whole` the last one too."""
        while (left := size - self.queued_bytes) >= (1 if is_whole else self.part_bytes):
            length, number = min(left, self.part_bytes), len(self.parts) + 1
            self.parts.append(pool.submit(self.send, number, self.queued_bytes, length))
            self.queued_bytes += length

    def send(self, number: int, start: int, length: int) -> dict[str, Any]:
        with self._path.open("rb") as file:
            file.seek(start)
            content = file.read(length)
        part = {"PartNumber": number, "ChecksumCRC32": encode_crc32(zlib.crc32(content))}
        stored = self._stored.get(number, {})
        if (stored.get("Size"), stored.get("ChecksumCRC32")) != (length, part["ChecksumCRC32"]):
            stored = self._call("upload_part", Body=content, **part)
        return part | {"ETag": stored["ETag"]}

    def complete(self, crc32: int) -> None:
        self._call(
            "complete_multipart_upload",
            MultipartUpload={"Parts": [part.result() for part in self.parts]},
            ChecksumCRC32=encode_crc32(crc32),
            ChecksumType="FULL_OBJECT",
        )
        self.is_complete = True

    def abort(self) -> None:
        self._target.abort_upload(self._name, self._id)

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self._target.call(operation, self._name, UploadId=self._id, **arguments)


class Upload(Stage):
    """Uploads the files that the prefix lacks. S3 checks each part and object by its CRC-32."""

    def __init__(self, folder: Path, target: S3Prefix) -> None:
        self.folder, self._target = folder, target
        self._present = target.listing("")
        self._multiparts: dict[str, _Multipart] = {}
        self._pool = ThreadPoolExecutor(TRANSFER_THREADS)
        self._has_workers = False

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if not self._target.may_list_uploads:
            # No later command could find these parts, and S3 would bill for them without end.
            with suppress(AwsError):  # the failure that ended the upload is the one to report
                for upload in self._multiparts.values():
                    if not upload.is_complete:
                        upload.abort()

    def grew(self, name: str, size: int) -> None:
        if name not in self._present:
            self._send_parts(name, size, is_whole=False)

    def for_workers(self) -> Storage:
        self._has_workers = True
        return self._target

    def commit(self, crc32s: Mapping[str, int], manifest_name: str, manifest: bytes) -> None:
        with progress(f"Uploading to {self._target.location}", len(crc32s)) as bar:
            sending = [self._finish(name, crc32) for name, crc32 in crc32s.items()]
            for done, sent in enumerate(as_completed(sending), 1):
                sent.result()
                bar(done)
        if self._target.read(manifest_name) != manifest:
            self._target.write(manifest_name, manifest)

    def _finish(self, name: str, crc32: int) -> Future[None]:
        """Upload whatever S3 still lacks of a finished file."""
        path, stored = self.folder / name, self._present.get(name)
        if self._has_workers and not path.exists():
            return self._pool.submit(self._check, name, crc32)
        size = path.stat().st_size
        if stored and stored.size == size and self._target.crc32(name) == crc32:
            return self._pool.submit(lambda: None)
        if size < PART_BYTES:
            return self._pool.submit(lambda: self._target.write(name, path.read_bytes()))
        self._send_parts(name, size, is_whole=True)
        # Queued behind its parts, so it never holds a thread that they need.
        return self._pool.submit(self._multiparts[name].complete, crc32)

    def _check(self, name: str, crc32: int) -> None:
        if self._target.crc32(name) != crc32:
            cause = "the object is not what the worker wrote"
            raise Error(cause, self._target.uri(name), "Run the command again.")

    def _send_parts(self, name: str, size: int, is_whole: bool) -> None:
        if size < PART_BYTES:
            return
        if name not in self._multiparts:
            self._multiparts[name] = _Multipart(self._target, name, self.folder / name)
        self._multiparts[name].queue(self._pool, size, is_whole)
