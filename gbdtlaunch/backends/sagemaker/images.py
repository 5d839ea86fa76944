"""AWS's XGBoost images."""

import re
from dataclasses import dataclass

from ...common.errors import Refused

VERSIONS = ("3.2-0", "3.0-5", "1.7-1", "1.5-1")  # the default comes first
NEWEST_XGBOOST = (3, 2)  # that of the first of them

# The account that publishes the images in each region.
REGISTRIES = {
    "af-south-1": "510948584623",
    "ap-east-1": "651117190479",
    "ap-northeast-1": "354813040037",
    "ap-northeast-2": "366743142698",
    "ap-northeast-3": "867004704886",
    "ap-south-1": "720646828776",
    "ap-south-2": "628508329040",
    "ap-southeast-1": "121021644041",
    "ap-southeast-2": "783357654285",
    "ap-southeast-3": "951798379941",
    "ap-southeast-4": "106583098589",
    "ca-central-1": "341280168497",
    "ca-west-1": "190319476487",
    "cn-north-1": "450853457545",
    "cn-northwest-1": "451049120500",
    "eu-central-1": "492215442770",
    "eu-central-2": "680994064768",
    "eu-north-1": "662702820516",
    "eu-south-1": "978288397137",
    "eu-south-2": "104374241257",
    "eu-west-1": "141502667606",
    "eu-west-2": "764974769150",
    "eu-west-3": "659782779980",
    "il-central-1": "898809789911",
    "me-central-1": "272398656194",
    "me-south-1": "801668240914",
    "sa-east-1": "737474898029",
    "us-east-1": "683313688378",
    "us-east-2": "257758044811",
    "us-gov-east-1": "237065988967",
    "us-gov-west-1": "414596584902",
    "us-iso-east-1": "833128469047",
    "us-isob-east-1": "281123927165",
    "us-isof-east-1": "108575199400",
    "us-isof-south-1": "124985052026",
    "us-west-1": "746614075791",
    "us-west-2": "246618743249",
}
_DOMAINS = {
    "cn-": "amazonaws.com.cn",
    "us-iso-": "c2s.ic.gov",
    "us-isob-": "sc2s.sgov.gov",
    "us-isof-": "csp.hci.ic.gov",
}
_URI = re.compile(
    r"\d{12}\.dkr\.ecr\.(?P<region>[\w-]+)\.[\w.-]+/[\w./-]+?(?::(?P<tag>[\w.-]+)|@\S+)"
)


@dataclass(frozen=True)
class Image:
    uri: str
    version: str  # the container version whose rules the image is checked against
    is_known: bool = True


def version_of(choice: str | None) -> str:
    """The container version that a job is checked against, given a version or an image URI."""
    tag = (choice or "").rpartition(":")[2]
    return next((version for version in VERSIONS if tag.startswith(version)), VERSIONS[0])


def xgboost_of(choice: str | None) -> tuple[int, int]:
    """The version of XGBoost that a job is checked against. It is the start of the image's."""
    major, minor = version_of(choice).partition("-")[0].split(".")
    return int(major), int(minor)


def image_for(choice: str | None, region: str) -> Image:
    """`choice` is a version or an image URI."""
    choice, place = choice or VERSIONS[0], f"--image-version {choice}"
    choose = f"Choose from {', '.join(VERSIONS)}, or give an ECR image URI with its tag."
    uri = _URI.fullmatch(choice)
    if (uri["tag"] if uri else choice) in ("latest", "1"):
        cause = "this tag names no fixed version; for AWS's XGBoost it is a retired image"
        raise Refused(cause, place, choose)
    if uri:
        if uri["region"] != region:
            raise Refused(f"the image is not in {region}", place, "Use one from the job's region.")
        version = version_of(choice)
        return Image(choice, version, is_known=(uri["tag"] or "").startswith(version))
    if choice not in VERSIONS:
        raise Refused("this is not a supported image", place, choose)
    if region not in REGISTRIES:
        remedy = "Check --region, or give --image-version the image's URI there."
        raise Refused(f"no XGBoost image is known in {region!r}", "--region", remedy)
    domain = next((d for start, d in _DOMAINS.items() if region.startswith(start)), "amazonaws.com")
    return Image(
        f"{REGISTRIES[region]}.dkr.ecr.{region}.{domain}/sagemaker-xgboost:{choice}", choice
    )
