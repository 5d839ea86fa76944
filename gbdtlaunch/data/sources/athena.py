"""Athena: a query's result is unloaded to Parquet in the user's bucket, and read as files."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

from ...common import text
from ...common.aws import AwsError, bucket_owner, translate_aws_errors
from ...common.console import announce, log
from ...common.errors import Error, Refused, as_notice
from ...store import workspace
from ...store.s3 import S3Prefix
from .base import Context, Source
from .files import File

POLL_SECONDS = 1.0
_MOST_SQL_BYTES = 262_144
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED")
_SHAPE = "Write athena://DATABASE, and add ?workgroup=NAME or ?catalog=NAME if needed."


class Athena(Source):
    """A command that has consent runs `unload` first, and gives its files in place of this."""

    options = ("query",)
    is_billed = True

    @property
    def unopened_name(self) -> str:
        return self.name

    def files(self, context: Context) -> list[File]:
        cause = "an Athena query is billed, so no dry run, plan, advice or replay starts one"
        remedy = "Run `gbdtlaunch shard` on the query with --yes, and give its Dataset."
        raise Refused(cause, self.name, remedy)

    def unload(self, query: str, root: S3Prefix) -> "Unload":
        """Plan the query. Nothing is sent."""
        database, _, parameters = self.name.partition("://")[2].partition("?")
        settings = dict(parse_qsl(parameters, keep_blank_values=True))
        is_known = settings.keys() <= {"workgroup", "catalog"} and all(settings.values())
        if not (database := database.rstrip("/")) or set(database) & set("/@:") or not is_known:
            raise Refused("this is not the URL of a database in Athena", self.name, _SHAPE)
        folder = root.within(f"unloads/{workspace.new_id('unload')}")
        target = folder.uri("rows/").replace("'", "''")
        sql = (
            f"UNLOAD (\n{query}\n) TO '{target}' WITH (format = 'PARQUET', compression = 'SNAPPY')"
        )
        if len(sql.encode()) > _MOST_SQL_BYTES:
            cause = f"Athena takes at most {_MOST_SQL_BYTES:,} bytes of SQL"
            raise Refused(cause, "--query", "Shorten it, as with a view.")
        catalog = {"Catalog": settings["catalog"]} if "catalog" in settings else {}
        request = {
            "QueryString": sql,
            "ClientRequestToken": secrets.token_hex(
                16
            ),  # a repeated request starts no second query
            "QueryExecutionContext": {"Database": unquote(database), **catalog},
            "ResultConfiguration": _result_configuration(folder),
            "WorkGroup": settings.get("workgroup", "primary"),
        }
        return Unload(self.name, folder, request)


def _result_configuration(folder: S3Prefix) -> dict[str, Any]:
    """Athena's list of the files goes beside them, as the target of an UNLOAD must be empty."""
    configuration: dict[str, Any] = {"OutputLocation": folder.uri("results/")}
    if folder.kms_key:
        encryption = {"EncryptionOption": "SSE_KMS", "KmsKey": folder.kms_key}
        configuration["EncryptionConfiguration"] = encryption
    if owner := bucket_owner(folder.bucket):
        configuration["ExpectedBucketOwner"] = owner
    return configuration


@dataclass
class Unload:
    """One UNLOAD statement, from its start to its files."""

    place: str
    folder: S3Prefix
    request: dict[str, Any]  # of StartQueryExecution
    _id: str | None = field(default=None, init=False)
    _has_ended: bool = field(default=False, init=False)

    @property
    def location(self) -> str:
        return self.folder.uri("rows/")

    def run(self) -> str:
        """Return the location of the rows. A query that is cut short is cancelled and removed."""
        self.folder.write("query.sql", self.request["QueryString"].encode())
        try:
            self._start()
            log.info("Athena is running the query, as %s.", self._id)
            execution = self._wait()
            self._check(execution)
        except BaseException as error:
            if note := self._abandon(error):
                error.add_note(note)
            raise
        kept = f"Its rows are in {self.location}; give that as DATA to read them without a query."
        announce([f"{_scanned(execution)} {kept}"])
        return self.location

    def _call(self, operation: str, **arguments: Any) -> Any:
        account = self.folder.account

        def call() -> Any:
            with translate_aws_errors(self.place):
                return getattr(account.client("athena", account.region), operation)(**arguments)

        try:
            return account.renewing(call)
        except AwsError as error:
            if error.is_denial:
                error.remedy = "Attach the stack's Athena policy; `gbdtlaunch setup` adds it."
            raise

    def _start(self) -> None:
        self._id = self._call("start_query_execution", **self.request)["QueryExecutionId"]

    def _wait(self) -> dict[str, Any]:
        while True:
            execution = self._call("get_query_execution", QueryExecutionId=self._id)
            if execution["QueryExecution"]["Status"]["State"] in _ENDED:
                self._has_ended = True
                return dict(execution["QueryExecution"])
            time.sleep(POLL_SECONDS)

    def _check(self, execution: dict[str, Any]) -> None:
        status, scanned = execution["Status"], _scanned(execution)
        if status["State"] != "SUCCEEDED":
            reason = status.get("StateChangeReason", "Athena gives no reason")
            ended = "failed" if status["State"] == "FAILED" else "was cancelled"
            raise Error(
                f"the query {ended} ({reason})", self.place, f"{scanned} Fix it, and retry."
            )
        found = {self.folder.uri(name) for name in self.folder.listing("rows/")}
        if not (written := self._written(execution) if found else set()):
            raise Error("the query gave no rows", self.place, f"{scanned} Check its conditions.")
        if lost := sorted(written - found):
            cause = f"Athena wrote {text.listed(lost, most=3)}, which cannot be found"
            raise Error(cause, self.place, f"{scanned} Check what deletes from the bucket.")
        # A task that Athena retried may have left a file, whose rows would be read twice.
        self.folder.delete([uri.removeprefix(self.folder.uri("")) for uri in found - written])

    def _written(self, execution: dict[str, Any]) -> set[str]:
        """The files in Athena's own list. A workgroup may have put that in another bucket."""
        place, _, name = execution["Statistics"]["DataManifestLocation"].rpartition("/")
        if (listed := S3Prefix(place, self.folder.account).read(name)) is None:
            remedy = "Check what deletes from the workgroup's result location."
            raise Error("Athena's list of the unloaded files is missing", place, remedy)
        return set(filter(None, listed.decode().splitlines()))

    def _abandon(self, error: BaseException) -> str | None:
        """Cancel the query, and delete what it wrote. Returns what the user should know."""
        note = None
        try:
            if not self._id and not (isinstance(error, AwsError) and _was_not_sent(error)):
                self._start()  # Athena may have had the request, and then gives that query's id
            if self._id and not self._has_ended:
                self._call("stop_query_execution", QueryExecutionId=self._id)
                note = f"The query was stopped. {_scanned(self._wait())}"
        except Error as failure:
            stop = f"aws athena stop-query-execution --query-execution-id {self._id or 'ID'}"
            return f"The query may still run ({failure.cause}). Stop it with: {stop}"
        try:
            self.folder.delete(list(self.folder.listing("")))
        except Error as failure:
            return f"Files may be left in {self.folder.location}. {as_notice(failure)}"
        return note


def _was_not_sent(error: AwsError) -> bool:
    return error.answered or error.needs_sign_in


def _scanned(execution: dict[str, Any]) -> str:
    scanned = execution.get("Statistics", {}).get("DataScannedInBytes", 0)
    return f"Athena scanned {text.size(scanned)} ({scanned:,} bytes), and bills for that."
