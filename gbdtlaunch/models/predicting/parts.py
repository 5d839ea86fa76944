"""Predictions as a folder of parts, which tasks on any machine write for themselves."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ...common.errors import Error, Refused
from ...data.readers.batch import MAX_FAULTS, RowFault
from ...data.readers.table import Split
from ...data.sources.files import File
from ...store import Storage
from ...store.locks import Busy
from ...store.overwriting import check_output
from ...store.s3 import is_s3
from ..evaluation.drift import TableSample
from ..evaluation.metrics import Scorer
from .output import check_suffix, is_parquet, unwritable, writer_for

if TYPE_CHECKING:
    import polars as pl

MARKER, _LOCK = "_SUCCESS", "_WRITING"
_PART = re.compile(r"part-\d{7}-\d{5}\.(csv|parquet)")
# S3 console folder markers, a cluster's temporary files, and our lock file.
_IGNORED = re.compile(rf"|.*/|\.scratch-[0-9a-f]+/.*|{_LOCK}")
_HEADER = re.compile(rb'(?:"[^"]*"|[^"\n])*\n')  # a class's name may hold a newline
_PART_BYTES = 32 * 2**20  # of Arrow's memory. A compressed file is one split, however large.
_MOST_SPLITS, _FEWEST_TASKS = 64, 256


def names_folder(out: str) -> bool:
    """Whether `--out` is a folder: it ends in a slash, or is on S3 and has no file suffix."""
    return out.endswith("/") or (is_s3(out) and not PurePosixPath(out).suffix)


def runs_of(splits: Sequence[Split]) -> list[tuple[int, Sequence[Split]]]:
    """Group splits into numbered tasks. The groups, and so the parts, depend only on the table."""
    step = min(max(1, len(splits) // _FEWEST_TASKS), _MOST_SPLITS)
    return list(enumerate(splits[start : start + step] for start in range(0, len(splits), step)))


@dataclass
class Tally:
    """What a task sends back in place of its rows."""

    scorer: Scorer
    sample: TableSample = field(default_factory=TableSample)
    rows: int = 0
    parts: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)
    unseen: Counter[str] = field(default_factory=Counter)
    respelled: Counter[str] = field(default_factory=Counter)

    def add(self, later: "Tally") -> None:
        """Merge a later task's results. Its faults and cell counts go to the table's reader."""
        self.scorer.merge(later.scorer)
        self.sample.merge(later.sample)
        self.rows += later.rows
        self.parts += later.parts
        self.notices += later.notices

    @property
    def has_too_many_faults(self) -> bool:
        return len(self.faults) > MAX_FAULTS


@dataclass(frozen=True)
class PartFolder:
    storage: Storage
    overwrite: bool = False

    @property
    def suffix(self) -> str:
        return ".parquet" if is_parquet(PurePosixPath(self.storage.location).suffix) else ".csv"

    def check(self, inputs: Sequence[File]) -> list[str]:
        """Refuse a folder that cannot be used, and list the earlier predictions to replace."""
        place, remedy = f"{self.storage.location}/", "Give --out another folder."
        check_suffix(PurePosixPath(place).suffix, place)
        if path := self.storage.local_path:
            if path.exists() and not path.is_dir():
                raise Refused("this is a file, not a folder", place, remedy)
            check_output(path, [file.path for file in inputs if file.path], remedy)
        for file in inputs:
            if (file.origin or "").startswith(place):
                raise Refused("it would overwrite an input", file.name, remedy)
        names = sorted(name for name in self.storage.listing("") if not _IGNORED.fullmatch(name))
        if other := next((n for n in names if n != MARKER and not _PART.fullmatch(n)), None):
            cause = f"the folder is not empty, and {other} is not a file of predictions"
            raise Refused(cause, place, "Give --out a new or an empty folder.")
        if names and not self.overwrite:
            cause = "the folder is not empty: it holds earlier predictions"
            raise Refused(cause, place, "Add --overwrite to replace them, or give another folder.")
        return names

    @contextmanager
    def replacing(self, inputs: Sequence[File], whole: Tally) -> Iterator[Callable[[], None]]:
        """Lock the folder while the block writes parts, then write _SUCCESS.

        If the block fails, its parts are removed. Earlier predictions stay until the block calls
        the yielded function.
        """
        self.check(inputs)
        is_ours = False

        def make_room() -> None:
            nonlocal is_ours
            if earlier := self.check(inputs):
                with self._translate_os_errors():
                    self.storage.delete([MARKER])  # first, so that no partial result looks whole
                    self.storage.delete(earlier)
            is_ours = True

        with self._locked() as check_lock:
            try:
                yield make_room
                check_lock()
                marker = json.dumps({"rows": whole.rows, "parts": whole.parts})
                with self._translate_os_errors():
                    self.storage.write(MARKER, f"{marker}\n".encode())
            except BaseException:
                if is_ours:
                    with suppress(Error, OSError, Busy):  # the first failure is the one to report
                        check_lock()
                        self.storage.delete(list(filter(_PART.fullmatch, self.storage.listing(""))))
                raise

    @contextmanager
    def _locked(self) -> Iterator[Callable[[], None]]:
        """Lock the folder. Two commands would overwrite each other's parts, and both succeed."""
        try:
            with ExitStack() as stack:
                with self._translate_os_errors():
                    check_lock = stack.enter_context(self.storage.exclusive(_LOCK))
                yield check_lock
        except Busy:
            cause = "another command is writing predictions to this folder"
            remedy = "Wait for it to end, or give --out another folder."
            raise Refused(cause, f"{self.storage.location}/", remedy) from None

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        """Name the output folder in an OS error, since that of a full disk names no file."""
        try:
            yield
        except OSError as error:
            raise unwritable(f"{self.storage.location}/", error) from error

    def write(self, task: int, batches: Iterator[Any], tally: Tally) -> None:
        """Write one task's parts. A retried task writes the same bytes under the same names."""
        for number, first in enumerate(batches):  # each part takes more from the same iterator
            content = io.BytesIO()
            rows, notices = writer_for(self.suffix)(_fill(first, batches), content)
            name = f"part-{task:07}-{number:05}{self.suffix}"
            with self._translate_os_errors():
                self.storage.write(name, content.getvalue())
            tally.rows += rows
            tally.parts.append(name)
            tally.notices += notices

    def to_polars(self, text_columns: Sequence[int]) -> "pl.DataFrame":
        import polars as pl

        from .csv_output import read_csv

        def content(name: str) -> bytes:
            if (found := self.storage.read(name)) is None:
                raise Refused("this file is missing", self.storage.uri(name), "Predict again.")
            return found

        first, *others = map(content, json.loads(content(MARKER))["parts"])
        if self.suffix == ".parquet":
            return pl.concat(pl.read_parquet(part) for part in (first, *others))
        # Read as one text, so that a column gets one type.
        whole = b"".join([first, *(_HEADER.sub(b"", part, count=1) for part in others)])
        return read_csv(whole, text_columns)


def _fill(first: Any, others: Iterator[Any]) -> Iterator[Any]:
    size = 0
    for batch in chain([first], others):
        yield batch
        size += batch.nbytes
        if size >= _PART_BYTES:
            return
