"""What an instance-hour of training or of hosting costs."""

import json
from dataclasses import dataclass
from typing import Literal

from ....common.aws import Account, AwsError, translate_aws_errors
from .catalogue import CATALOGUE, PRICE_DATE, PRICE_REGION

Usage = Literal["Train", "Host"]  # as in the Pricing API's usage types


@dataclass(frozen=True)
class Price:
    usd_per_hour: float
    source: str


def find_price(
    account: Account, instance_type: str, override: float | None, usage: Usage = "Train"
) -> tuple[Price | None, str | None]:
    """Return the price or None, and why the Pricing API gave none, if it did not."""
    if override is not None:
        return Price(override, "--price"), None
    try:
        if hourly := _ask_pricing_api(account, instance_type, usage):
            return Price(hourly, "the Pricing API"), None
        reason = f"the Pricing API lists none for {instance_type}"
    except AwsError as error:
        reason = error.cause
    return _estimate(account, instance_type), reason


def _estimate(account: Account, instance_type: str) -> Price | None:
    # Other regions cost more, and too low a price would let a job exceed --max-cost.
    entry = CATALOGUE.get(instance_type)
    if account.region == PRICE_REGION and entry and entry.is_price_firm:
        return Price(entry.usd_per_hour, f"a built-in estimate of {PRICE_DATE}")
    return None


def _ask_pricing_api(account: Account, instance_type: str, usage: Usage) -> float | None:
    terms = {"regionCode": account.region, "instanceName": instance_type}
    filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in terms.items()]
    with translate_aws_errors("the Pricing API"):
        client = account.client("pricing", "us-east-1", optional=True)
        pages = client.get_paginator("get_products").paginate(
            ServiceCode="AmazonSageMaker", Filters=filters
        )
        products = [json.loads(product) for product in pages.search("PriceList")]
    rates = [
        float(dimension["pricePerUnit"].get("USD", 0))
        for product in products
        if _is_for(product["product"]["attributes"].get("usagetype", ""), usage, instance_type)
        for offer in product["terms"].get("OnDemand", {}).values()
        for dimension in offer["priceDimensions"].values()
    ]
    return max(rates, default=None)


def _is_for(usage_type: str, usage: Usage, instance_type: str) -> bool:
    return f"-{usage_type}".endswith(f"-{usage}:{instance_type}")
