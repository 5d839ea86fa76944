"""The types that the verbs share, and the settings that their arguments give."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from ..config.layers import Layer
from ..config.options import gather
from ..data.datasets.dataset import Dataset


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Cursor(Protocol):
    def fetchmany(self, size: int, /) -> Any: ...


class Sparse(Protocol):
    def tocsr(self) -> Any: ...


class Dense(Protocol):
    def __array__(self) -> Any: ...


class Lazy(Protocol):
    def collect_schema(self) -> Any: ...


Matrix: TypeAlias = Dense | Sparse
Source: TypeAlias = (
    str | os.PathLike[str] | ArrowStream | Cursor | Lazy | Matrix | tuple[Matrix, Any]
)
Data: TypeAlias = Source | Sequence[Source] | Dataset
Counts: TypeAlias = int | Sequence[int] | str
Handle = TypeVar("Handle", covariant=True)


class Planned(Protocol[Handle]):
    """The plan of a job, a search or a sweep, as a command that launches sees it."""

    @property
    def billed(self) -> bool: ...

    @property
    def max_cost_usd(self) -> float | None: ...

    @property
    def requests(self) -> Mapping[str, Any]: ...

    def to_dict(self) -> dict[str, Any]: ...

    def launch(self, yes: bool, detach: bool = False) -> Handle: ...


def settings_of(
    data: Data | None,
    options: Mapping[str, object],
    sweep: Mapping[str, object] | None = None,
    tune: bool = False,
) -> Layer:
    source = data.location if isinstance(data, Dataset) else data
    return gather({**options, "source": source}, sweep, tune)
