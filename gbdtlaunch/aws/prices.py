"""What an instance-hour of training costs."""

import json
from contextlib import suppress
from dataclasses import dataclass

from .account import Account, AwsError, calling

_TABLE_DATE = "2026-10"
# On demand, in US dollars. AWS publishes no table; these agree between third-party ones.
_US_EAST_1 = {
    "ml.m5.large": 0.115,
    "ml.m5.xlarge": 0.23,
    "ml.m5.2xlarge": 0.461,
    "ml.m5.4xlarge": 0.922,
    "ml.m5.12xlarge": 2.765,
    "ml.m5.24xlarge": 5.53,
    "ml.c5.xlarge": 0.204,
    "ml.c5.2xlarge": 0.408,
    "ml.c5.4xlarge": 0.816,
    "ml.c5.9xlarge": 1.836,
    "ml.g4dn.xlarge": 0.736,
    "ml.g5.xlarge": 1.408,
    "ml.g5.2xlarge": 1.515,
}


@dataclass(frozen=True)
class Price:
    usd_per_hour: float
    source: str


def find_price(account: Account, instance_type: str, override: float | None) -> Price | None:
    if override is not None:
        return Price(override, "--price")
    with suppress(AwsError):
        if hourly := _ask_pricing_api(account, instance_type):
            return Price(hourly, "the Pricing API")
    # Other regions cost more, and a cap that rests on too low a price would not hold.
    if account.region == "us-east-1" and instance_type in _US_EAST_1:
        return Price(_US_EAST_1[instance_type], f"a built-in estimate of {_TABLE_DATE}")
    return None


def _ask_pricing_api(account: Account, instance_type: str) -> float | None:
    terms = {"regionCode": account.region, "instanceName": instance_type}
    filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in terms.items()]
    with calling("the Pricing API"):
        client = account.client("pricing", "us-east-1", optional=True)
        pages = client.get_paginator("get_products").paginate(
            ServiceCode="AmazonSageMaker", Filters=filters
        )
        products = [json.loads(product) for product in pages.search("PriceList")]
    rates = [
        float(dimension["pricePerUnit"].get("USD", 0))
        for product in products
        if _is_training(product["product"]["attributes"].get("usagetype", ""), instance_type)
        for offer in product["terms"].get("OnDemand", {}).values()
        for dimension in offer["priceDimensions"].values()
    ]
    return max(rates, default=None)


def _is_training(usage_type: str, instance_type: str) -> bool:
    return f"-{usage_type}".endswith(f"-Train:{instance_type}")
