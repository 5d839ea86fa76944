"""An instance type's cores, memory, GPUs and disk, worked out from its name."""

import re
from dataclasses import dataclass

from ....common.aws import Account
from ....common.errors import Refused, did_you_mean

DEFAULT_INSTANCE_TYPE = "ml.m5.xlarge"

_GIB_PER_VCPU = {
    **dict.fromkeys(["c5", "c6i", "c7i", "c7i-flex", "c8i", "c8i-flex"], 2),
    **dict.fromkeys(["m4", "m5", "m6i", "m7i", "m7i-flex", "m8i", "m8i-flex"], 4),
    **dict.fromkeys(["g4dn", "g5", "g6"], 4),
    **dict.fromkeys(["r5", "r5d", "r6i", "r7i", "r8i", "g6e"], 8),
}
_ONE_GPU = re.compile(r"ml\.(g\w+\.(|2|4|8|16)xlarge|p2\.xlarge|p3\.2xlarge|p5\.4xlarge)")
_FIXED_DISK_GB = {
    "g4dn": {"": 125, "2": 225, "4": 225, "8": 900, "12": 900, "16": 900},
    "g5": {"": 250, "2": 450, "4": 600, "8": 900, "12": 3800, "16": 1900, "24": 3800, "48": 7600},
}


@dataclass(frozen=True)
class InstanceType:
    name: str

    @property
    def _family(self) -> str:
        return self.name.split(".")[1]

    @property
    def _multiple(self) -> str:
        """The size's multiplier: 4 for 4xlarge."""
        return self.name.split(".")[2].removesuffix("xlarge")

    @property
    def vcpus(self) -> int:
        return 4 * int(self._multiple or 1) if self.name.endswith("xlarge") else 2

    @property
    def memory_bytes(self) -> int | None:
        gib = _GIB_PER_VCPU.get(self._family)
        return gib and self.vcpus * gib * 2**30

    @property
    def has_accelerator(self) -> bool:
        return self._family.startswith(("g", "p", "trn"))

    @property
    def has_one_gpu(self) -> bool:
        return bool(_ONE_GPU.fullmatch(self.name))

    @property
    def has_fixed_disk(self) -> bool:
        """Whether the type has a local NVMe disk. If so, SageMaker accepts no volume key."""
        return bool(re.match(r"\w\d\w*d|g[5-9]|p[5-9]|trn", self._family))

    @property
    def fixed_disk_gb(self) -> int | None:
        return _FIXED_DISK_GB.get(self._family, {}).get(self._multiple)


def check_instance_type(account: Account, name: str) -> None:
    model = account.client("sagemaker", account.region).meta.service_model
    if name not in (known := model.shape_for("TrainingInstanceType").enum):
        remedy = did_you_mean(
            "ml." + name.removeprefix("ml."), known, "Name one such as ml.m5.xlarge."
        )
        cause = f"{name!r} is not a training instance type that this boto3 knows"
        raise Refused(cause, "--instance-type", remedy)
