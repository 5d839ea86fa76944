"""Athena's UNLOAD, with DuckDB as its engine. A query moves on by one state at each poll.

As on AWS: the target must be empty; files have no suffix, a new name each time, and INT96 times;
a running query may be queued again; one that fails or is stopped leaves its files; an empty result
writes none; and a stop takes time, during which the query still writes.
"""

import io
import re
import uuid
from dataclasses import dataclass, field

from pyarrow import parquet

from .errors import ApiError
from .job import split_uri

SCANNED_BYTES = 3 * 2**30
_UNLOAD = re.compile(
    r"(?s)UNLOAD \((.*)\) TO '(s3://[^']*/)' WITH \(format = 'PARQUET', compression = 'SNAPPY'\)"
)
_FILE_ROWS = 150


@dataclass
class Query:
    id: str
    request: dict
    results: str
    states: list = field(default_factory=lambda: ["QUEUED", "RUNNING", "QUEUED", "RUNNING"])
    state: str = "QUEUED"
    reason: str | None = None
    unwritten: list = field(default_factory=list)
    written: list = field(default_factory=list)
    is_stopping: bool = False


class Athena:
    def __init__(self, s3):
        self._s3 = s3
        self.databases = {}  # by name: Arrow tables by name
        self.workgroups = {"primary": None}  # by name: the result location that it enforces
        self.queries = {}  # by token
        self.failure = None  # the reason for which a query fails after writing some files
        self.leaves_a_stray_file = False
        self.lost_answers = 0  # starts that land, and answer 500

    def StartQueryExecution(self, request):
        token, workgroup = request["ClientRequestToken"], request.get("WorkGroup", "primary")
        if workgroup not in self.workgroups:
            raise ApiError("InvalidRequestException", f"WorkGroup {workgroup} is not found.")
        given = request.get("ResultConfiguration", {}).get("OutputLocation")
        if not (results := self.workgroups[workgroup] or given):
            raise ApiError("InvalidRequestException", "No output location provided.")
        if not _UNLOAD.fullmatch(request["QueryString"]) or ";" in request["QueryString"]:
            raise ApiError("InvalidRequestException", "Only one sql statement is allowed.")
        query = self.queries.setdefault(token, Query(str(uuid.uuid4()), request, results))
        if query.request != request:
            raise ApiError("InvalidRequestException", "Idempotent parameters do not match")
        if self.lost_answers:
            self.lost_answers -= 1
            raise ApiError("InternalServerException", "", 500)
        return {"QueryExecutionId": query.id}

    def StopQueryExecution(self, request):
        self._query(request).is_stopping = True
        return {}

    def GetQueryExecution(self, request):
        if (query := self._query(request)).state in ("QUEUED", "RUNNING"):
            self._advance(query)
        status = {"State": query.state} | (
            {"StateChangeReason": query.reason} if query.reason else {}
        )
        statistics = {"DataScannedInBytes": SCANNED_BYTES} if query.written else {}
        if query.state == "SUCCEEDED":
            statistics["DataManifestLocation"] = f"{query.results}{query.id}-manifest.csv"
        return {"QueryExecution": {"Status": status, "Statistics": statistics}}

    def _query(self, request):
        [query] = [q for q in self.queries.values() if q.id == request["QueryExecutionId"]]
        return query

    def _advance(self, query):
        if len(query.states) == 4 and (reason := self._plan(query)):
            query.state, query.reason = "FAILED", reason
        elif query.states:
            query.state = query.states.pop(0)
            self._write(query, 1 if query.state == "RUNNING" else 0)
        elif query.is_stopping or self.failure:
            query.state, query.reason = "CANCELLED" if query.is_stopping else "FAILED", self.failure
        else:
            self._write(query, len(query.unwritten))
            if self.leaves_a_stray_file:
                bucket, key = split_uri(query.written[0])
                self._s3.copy_object(Bucket=bucket, Key=f"{key}0", CopySource=f"{bucket}/{key}")
            self._put(f"{query.results}{query.id}-manifest.csv", "\n".join([*query.written, ""]))
            self._put(f"{query.results}{query.id}.metadata", "\0")
            query.state = "SUCCEEDED"

    def _plan(self, query):
        """Run the SELECT. Returns why it fails, if it does."""
        import duckdb

        select, target = _UNLOAD.fullmatch(query.request["QueryString"]).groups()
        bucket, prefix = split_uri(target)
        if self._s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["KeyCount"]:
            return f"HIVE_PATH_ALREADY_EXISTS: Target directory for table already exists: {target}"
        with duckdb.connect() as engine:
            database = query.request["QueryExecutionContext"]["Database"]
            for name, table in self.databases.get(database, {}).items():
                engine.register(name, table)
            try:
                rows = engine.sql(select).to_arrow_table()
            except duckdb.Error as error:
                return str(error)
        rows = rows.rename_columns([name.lower() for name in rows.column_names])
        parts = (rows[start : start + _FILE_ROWS] for start in range(0, len(rows), _FILE_ROWS))
        query.unwritten = [
            (f"{target}20260101_000000_00001_abcde_{uuid.uuid4()}", p) for p in parts
        ]
        return None

    def _write(self, query, files):
        for uri, rows in query.unwritten[:files]:
            options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
            parquet.write_table(rows, content := io.BytesIO(), **options)
            self._put(uri, content.getvalue())
            query.written.append(uri)
        del query.unwritten[:files]

    def _put(self, uri, content):
        bucket, key = split_uri(uri)
        self._s3.put_object(Bucket=bucket, Key=key, Body=content)
