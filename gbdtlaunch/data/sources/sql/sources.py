"""The Sources of databases. Their clients, and Arrow, are imported only to read."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ....common.errors import Refused
from ....config.source_url import redacted
from ....config.spec import DataSpec
from ....store import workspace
from ..base import Context, Source, import_client
from ..files import File, new_path

_ENDING = re.compile(r"(;\s*+(--[^\n']*+\s*+)*+)++\Z")
_DRIVER_PREFIX = re.compile(r"^([A-Z_]+: )?(\[\w+\] )?(Execution error \[\w+\]: )?")
_NOTHING_KEPT = "Fix that, and run the command again. No rows were kept."


def query_of(spec: DataSpec, place: str) -> str:
    """The --query, without a closing semicolon, so that it can stand in parentheses."""
    if spec.query is None:
        remedy = "Add one, such as --query 'SELECT * FROM orders'."
        raise Refused("a database requires --query", place, remedy)
    urls = [each for each in spec.sources if isinstance(each, str)]
    if isinstance(spec.validation, str) and spec.validation in urls:
        cause = "DATA and --validation would run one query on one database"
        raise Refused(cause, "--validation", "Hold rows out with --validation-where or a fraction.")
    return _ENDING.sub("", spec.query.strip())


class Database(Source):
    """A database that is named by a URL, and read through ADBC."""

    options = ("query",)

    @property
    def unopened_name(self) -> str:
        return self.name

    @abstractmethod
    def result(self, query: str, context: Context) -> AbstractContextManager[Any]:
        """Run the query, read-only, and give its rows as an Arrow RecordBatchReader."""

    def files(self, context: Context) -> list[File]:
        manager = import_client("adbc_driver_manager", "sql", self.name)
        query = query_of(context.spec, self.name)
        with _failures(self.name, manager.Error), self.result(query, context) as rows:
            path = _saved(rows, context, self.name)
        return [File(self.name, self.name, path.stat().st_size, path=path, source=self.name)]


class PostgreSQL(Database):
    def result(self, query: str, context: Context) -> AbstractContextManager[Any]:
        driver = import_client("adbc_driver_postgresql.dbapi", "sql", self.name)
        from .postgresql import result_of

        return result_of(driver, self.name, query)


class SQLite(Database):
    """`sqlite:///FILE`. As in SQLAlchemy, an absolute path makes a fourth slash."""

    def __init__(self, given: str) -> None:
        if not given.startswith("sqlite:///"):
            remedy = "Write sqlite:///shop.db, or sqlite:////data/shop.db for an absolute path."
            raise Refused("a SQLite URL has three slashes before its file", given, remedy)
        self._path = workspace.absolute(given.removeprefix("sqlite:///"))
        super().__init__(f"sqlite:///{self._path}")

    def result(self, query: str, context: Context) -> AbstractContextManager[Any]:
        driver = import_client("adbc_driver_sqlite.dbapi", "sql", self.name)
        from .sqlite import result_of

        if not self._path.is_file():
            remedy = "Check the path. An absolute one makes four slashes: sqlite:////data/shop.db."
            raise Refused("there is no such database", str(self._path), remedy)
        context.inputs.append(self._path)
        return result_of(driver, self._path, query)


class Cursor(Source):
    """An ADBC or DB-API cursor that has executed its query. It is left open."""

    @property
    def unopened_name(self) -> str:
        return "a cursor"

    def files(self, context: Context) -> list[File]:
        from .cursors import result_of

        # Each driver has exceptions of its own, with no common base.
        with _failures(self.name, Exception):
            if not self.given.description:
                remedy = "Call its execute() with a SELECT first."
                raise Refused("the cursor has no result", self.name, remedy)
            path = _saved(result_of(self.given, context.scratch), context, self.name)
        return [File(self.name, size=path.stat().st_size, path=path)]


def _saved(rows: Any, context: Context, place: str) -> Path:
    from .saving import save
    from .types import with_plain_types

    save(with_plain_types(rows, place), path := new_path(context.scratch))
    return path


@contextmanager
def _failures(url: str, driver_error: type[Exception]) -> Iterator[None]:
    """Refuse with the driver's message. Its exception is dropped, as it may quote a password."""
    import pyarrow as pa

    try:
        yield
    except (driver_error, pa.ArrowException, OSError) as error:
        if isinstance(error, Refused) or (isinstance(error, OSError) and error.filename):
            raise
        if "No space left" in str(error):  # the workspace explains this one
            raise
        said = _DRIVER_PREFIX.sub("", redacted(str(error), url)).partition("\nQuery was:")[0]
        said = " ".join(re.sub(r"\nLINE \d+:.*\n *\^", "", said).split())
        raise Refused(f"the query's rows cannot be read ({said})", url, _NOTHING_KEPT) from None
