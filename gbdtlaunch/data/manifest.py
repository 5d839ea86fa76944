"""The manifest: all that is known of a Dataset. It is written last."""

from typing import Annotated, Literal

from pydantic import Field

from ..config.spec import Order, Task
from ..storage.records import Frozen, Record

MANIFEST = "manifest.json"

Channel = Literal["train", "validation"]


class Shard(Frozen):
    path: Annotated[str, Field(pattern=r"^(train|validation)/\w[\w.-]*$")]
    rows: int
    bytes: int
    crc32: int


class SourceFile(Frozen):
    channel: Channel
    name: str
    bytes: int
    sha256: str
    rows: int
    header: bool


class Label(Frozen):
    name: str
    position: int  # in the source
    low: float
    high: float
    has_zero: bool
    classes: list[int | float] | None  # the original labels, in code order
    unvalidated_classes: list[int | float]  # those that a validation channel lacks


class Step(Frozen):
    name: str
    rows_in: int
    rows_out: int


class Options(Frozen):
    shards: int
    order: Order
    seed: int
    validation_fraction: float | None


class Manifest(Record):
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    task: Task
    label: Label
    features: list[str]
    options: Options
    sources: list[SourceFile]
    steps: list[Step]
    notices: list[str]
    train: list[Shard]
    validation: list[Shard]

    @property
    def shards(self) -> list[Shard]:
        return self.train + self.validation


def shard_names(channel: Channel, shards: int) -> list[str]:
    return [f"{channel}/part-{number:05d}.csv" for number in range(shards)]
