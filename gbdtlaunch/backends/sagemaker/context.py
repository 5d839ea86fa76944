"""What the follower must know of the plan, beyond the request. It is kept in the run's record."""

from ...storage.records import Frozen


class Context(Frozen):
    usd_per_hour: float | None
    rows: int  # on all hosts together, as SageMaker does not say which gets which object
    features: int
    feature_names: list[str] | None
    model_attributes: dict[str, str]
    watched: str | None = None  # the metric of early stopping
