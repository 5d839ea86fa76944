"""Errors that say what went wrong, where, and what to do about it."""

import difflib
import errno
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .text import printable

RESTORE_IT = "Restore it from a copy, or run the command that made it again."
# A URL that is given in the wrong place, such as for --to, has not had its password taken out.
_PASSWORD = re.compile(r"(://[^\s/:@]*):[^\s/@]+(?=@)")


@dataclass(frozen=True)
class Problem:
    cause: str
    place: str
    remedy: str


class Error(Exception):
    """The base of every error that gbdtlaunch raises on purpose."""

    def __init__(self, cause: str, place: str, remedy: str) -> None:
        cause, place, remedy = (_PASSWORD.sub(r"\1", str(each)) for each in (cause, place, remedy))
        super().__init__(cause, place, remedy)
        self.cause, self.place, self.remedy = cause, place, remedy
        self.problems: Sequence[Problem] = [Problem(cause, place, remedy)]

    def to_dict(self) -> dict[str, Any]:
        """The `error` of `--json`. `problems` lists faults that were found together."""
        problems = [asdict(problem) for problem in self.problems]
        return asdict(Problem(self.cause, self.place, self.remedy)) | {"problems": problems}

    def __str__(self) -> str:
        if len(self.problems) > 1:  # the cause already lists every place
            return printable(f"{self.cause}\n{self.remedy}")
        return printable(f"{self.place}: {self.cause}\n{self.remedy}")


class Refused(Error):
    """The request cannot work. Nothing was started."""


class CheckFailed(Error):
    """The work is done, and `result` has it, but a check that was asked for has failed."""

    def __init__(self, cause: str, place: str, remedy: str, result: Any = None) -> None:
        super().__init__(cause, place, remedy)
        self.result = result


def refuse(problems: Sequence[Problem], headline: str | None = None, hint: str = "") -> None:
    """Raise all the problems as one error, if there are any."""
    if not problems:
        return
    first = problems[0]
    if len(problems) == 1:
        raise Refused(first.cause, first.place, f"{first.remedy} {hint}".strip())
    listing = "".join(f"\n  {problem.place}: {problem.cause}" for problem in problems)
    cause = f"{headline or f'{len(problems)} problems'}:{listing}"
    remedies = dict.fromkeys(problem.remedy for problem in problems)
    error = Refused(cause, first.place, " ".join([*remedies, hint]).strip())
    error.problems = problems
    raise error


def as_error(error: Error | OSError) -> Error:
    if isinstance(error, Error):
        return error
    remedy = "Check the path, its permissions and the free space."
    if error.errno == errno.EBADMSG:  # how the runtime reports a damaged file
        remedy = RESTORE_IT
    return Error(error.strerror or str(error), str(error.filename or "."), remedy)


def as_notice(error: Error) -> str:
    """Format an error as one line, for when it does not end the command."""
    return " ".join(f"{error.place}: {error.cause}. {error.remedy}".splitlines())


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise
