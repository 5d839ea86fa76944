"""The instance types that `advise` chooses from, with the source of every figure."""

from typing import NamedTuple

# Hardware is from EC2's DescribeInstanceTypes for the type of the same name, as in moto 5.2.
PRICE_DATE, PRICE_REGION = "2026-10", "us-east-1"
# AWS publishes no table of SageMaker's prices.
_AGREED = "third-party tables of training prices, several of which agree"
_HOSTING = "a third-party table of hosting prices, taken to equal training's"


class Entry(NamedTuple):
    vcpus: int
    gib: int
    gbit: float  # baseline network bandwidth, which is what a long job gets
    gpus: int
    usd_per_hour: float  # on demand
    price_source: str = _AGREED

    @property
    def is_price_firm(self) -> bool:
        """Whether the price is reliable enough for a cost cap."""
        return self.price_source == _AGREED


CATALOGUE = {
    "ml.m5.large": Entry(2, 8, 0.75, 0, 0.115),
    "ml.m5.xlarge": Entry(4, 16, 1.25, 0, 0.23),
    "ml.m5.2xlarge": Entry(8, 32, 2.5, 0, 0.461),
    "ml.m5.4xlarge": Entry(16, 64, 5, 0, 0.922),
    "ml.m5.12xlarge": Entry(48, 192, 12, 0, 2.765),
    "ml.m5.24xlarge": Entry(96, 384, 25, 0, 5.53),
    "ml.c5.xlarge": Entry(4, 8, 1.25, 0, 0.204),
    "ml.c5.2xlarge": Entry(8, 16, 2.5, 0, 0.408),
    "ml.c5.4xlarge": Entry(16, 32, 5, 0, 0.816),
    "ml.c5.9xlarge": Entry(36, 72, 12, 0, 1.836),
    "ml.r5.2xlarge": Entry(8, 64, 2.5, 0, 0.605, _HOSTING),
    "ml.r5.4xlarge": Entry(16, 128, 5, 0, 1.21, _HOSTING),
    "ml.g4dn.xlarge": Entry(4, 16, 5, 1, 0.736),
    "ml.g5.xlarge": Entry(4, 16, 2.5, 1, 1.408),
    "ml.g5.2xlarge": Entry(8, 32, 5, 1, 1.515),
}
