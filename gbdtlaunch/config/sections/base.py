"""What the sections share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_SHARDS = 10_000
MAX_FACTOR = 1_000

Count = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Factor = Annotated[int, Field(ge=1, le=MAX_FACTOR)]

UNSTORED = Field(exclude=True)
TABLE_JOBS = ("shard", "predict")  # with --on sagemaker
SCORING = ("predict", "evaluate")
SERVING = ("export", "deploy")
# The commands that look for a run, a model or an endpoint in a store that is named or configured.
LOOKING_UP = (
    *("runs", "status", "logs", "stop", "resume", "report", "diff", "promote", "models"),
    *(*SERVING, "undeploy"),
)
USING_A_STORE = ("doctor", "clean", *SCORING, *LOOKING_UP)
USING_AWS = (*USING_A_STORE, "setup")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
