"""Check a VPC's settings against SageMaker's rules."""

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Refused
from ....config.spec import ClusterSpec

_TWO_ZONES = "hosting in a VPC needs subnets in two availability zones, even for one instance"


def check_vpc(cluster: ClusterSpec) -> None:
    if bool(cluster.subnets) != bool(cluster.security_groups):
        raise Refused("a VPC needs subnets and security groups", "--subnets", "Give both.")


def check_hosting_vpc(cluster: ClusterSpec, account: Account | None) -> list[str]:
    """Refuse subnets in a single zone, which CreateModel accepts and an endpoint then fails on.

    Without an account, only count the subnets. Return a notice if their zones cannot be read.
    """
    check_vpc(cluster)
    if not (subnets := sorted(set(cluster.subnets or ()))):
        return []
    place, remedy = f"--subnets {','.join(subnets)}", "Give --subnets one from another zone too."
    if len(subnets) == 1:
        raise Refused(_TWO_ZONES, place, remedy)
    if account is None:
        return []
    try:
        with translate_aws_errors(place):
            client = account.client("ec2", account.region, optional=True)
            described = client.describe_subnets(SubnetIds=subnets)["Subnets"]
    except AwsError as error:
        return [f"The subnets' zones were not checked: {error.cause}"]
    if len(zones := {subnet["AvailabilityZone"] for subnet in described}) == 1:
        raise Refused(f"{_TWO_ZONES}, and all are in {zones.pop()}", place, remedy)
    return []
