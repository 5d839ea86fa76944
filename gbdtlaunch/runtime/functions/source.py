"""A user's function as source code. Only `Function.loaded` runs it, and only in a worker."""

import __future__

import hashlib
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any


class FunctionFailed(Exception):
    """A user's function has raised an exception, or returned what cannot be used."""

    def __init__(self, message: str, frames: str = "") -> None:
        super().__init__(message)
        self.frames = frames  # the traceback within the user's code


class NotFinite(FunctionFailed):
    """The result has NaN or infinity. Hyperparameters may be the cause, so a search goes on."""


@dataclass(frozen=True)
class Excerpt:
    """Source code, with the place that a traceback shows for it."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Function:
    name: str
    excerpts: list[Excerpt]  # run in this order, as one module

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Function":
        return cls(fields["name"], [Excerpt(**each) for each in fields["excerpts"]])

    @property
    def checksum(self) -> str:
        """It ignores where the source is, which differs among machines and notebook sessions."""
        return hashlib.sha256("\0".join(each.text for each in self.excerpts).encode()).hexdigest()

    def __str__(self) -> str:
        return f"{self.name} (sha256 {self.checksum[:16]})"

    def __call__(self, *arguments: Any) -> Any:
        function = self.loaded
        with self._reporting():
            return function(*arguments)

    @cached_property
    def loaded(self) -> Callable[..., Any]:
        if sys.modules.get("sklearn", ...) is None:  # see `skip_scikit_learn`
            del sys.modules["sklearn"]
        module = ModuleType(f"user_function_{self.checksum[:16]}")
        module.__file__ = self.excerpts[0].file
        sys.modules[module.__name__] = module  # dataclasses look their module up
        self._register_lines()
        with self._reporting():
            for each in self.excerpts:
                # Annotations are left unevaluated, so the names in them need not travel.
                text, lazy = "\n" * (each.line - 1) + each.text, __future__.annotations
                exec(compile(text, each.file, "exec", lazy.compiler_flag), vars(module))
            function: Callable[..., Any] = getattr(module, self.name)
        return function

    def _register_lines(self) -> None:
        """Let tracebacks quote the source on a machine that lacks its files."""
        for each in self.excerpts:
            known = linecache.cache.get(each.file, ())
            lines = known[2] if len(known) == 4 else []
            own = [f"{line}\n" for line in each.text.split("\n")]
            lines += ["\n"] * (each.line - 1 - len(lines))
            lines[each.line - 1 : each.line - 1 + len(own)] = own
            linecache.cache[each.file] = (0, None, lines, each.file)  # no time, so never stale

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            files = {each.file for each in self.excerpts}
            frames = traceback.extract_tb(error.__traceback__)
            own = [number for number, frame in enumerate(frames) if frame.filename in files]
            message = f"{self.name} raised {type(error).__name__}: {error}"
            if not own:
                raise FunctionFailed(message) from error
            last = frames[own[-1]]
            place = f"{Path(last.filename).name}, line {last.lineno}: {last.line}"
            shown = "".join(traceback.format_list(frames[own[0] :]))
            raise FunctionFailed(f"{message} ({place})", shown) from error


def name_in(recorded: str) -> str:
    """The name of a function, from the text that stands for it in a record."""
    return recorded.partition(" ")[0]


@dataclass(frozen=True)
class Functions:
    """What the user has added to a job. The metric is the one that early stopping watches."""

    objective: Function | None = None
    metric: Function | None = None
    maximize: bool = False

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Functions":
        given = {role: fields[role] for role in ("objective", "metric") if fields[role]}
        parsed = {role: Function.from_dict(each) for role, each in given.items()}
        return cls(**parsed, maximize=fields["maximize"])

    def __bool__(self) -> bool:
        return bool(self.by_option)

    @property
    def metric_name(self) -> str | None:
        return self.metric.name if self.metric else None

    @property
    def by_option(self) -> dict[str, Function]:
        both = {"objective_function": self.objective, "metric_function": self.metric}
        return {option: function for option, function in both.items() if function}

    @property
    def checksums(self) -> dict[str, str]:
        """What a config or a name records in place of the source, by option."""
        return {option: str(function) for option, function in self.by_option.items()}
