"""The SageMaker SDK's config files, in which an administrator sets defaults for every job."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from ....common.aws import Account
from ....common.errors import Refused
from ....store.s3 import S3Prefix, is_s3

TRAINING_JOB, MODEL = "SageMaker.TrainingJob", "SageMaker.Model"

_FILE = "config.yaml"


@dataclass(frozen=True)
class SdkConfig:
    account: Account

    def get(self, key: str, kind: type = str) -> Any:
        """The value at a dotted key, or None. As in the SDK, lists are not merged across files."""
        found = self._find(key, kind)
        return found and found[1]

    def names(self, key: str) -> tuple[str, ...] | None:
        place, names = self._find(key, list) or ("", [])
        if not all(isinstance(name, str) for name in names):
            raise _bad_config(f"{key} should be a list of ids", place)
        return tuple(names) or None

    def tags(self, key: str) -> dict[str, str]:
        place, tags = self._find(key, list) or ("", [])
        pairs = [[_lookup(tag, part, str, place) for part in ("Key", "Value")] for tag in tags]
        if any(None in pair for pair in pairs):
            raise _bad_config(f"each of {key} needs a Key and a Value", place)
        return dict(pairs)

    def _find(self, key: str, kind: type) -> tuple[str, Any] | None:
        found = ((place, _lookup(config, key, kind, place)) for place, config in self._files)
        return next(((place, value) for place, value in found if value not in (None, "")), None)

    @cached_property
    def _files(self) -> list[tuple[str, Any]]:
        """Each file's location and content. The user's is first, as it overrides the admin's."""
        user = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        site = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)[0]
        places = []
        for whose, folder in (("USER", user), ("ADMIN", site)):
            usual = Path(folder, "sagemaker", _FILE).expanduser()
            if override := os.environ.get(f"SAGEMAKER_{whose}_CONFIG_OVERRIDE"):
                places.append(override)
            elif usual.exists():
                places.append(str(usual))
        return [(place, self._read(place)) for place in places]

    def _read(self, place: str) -> Any:
        """Parse the config at `place`, which names the file or its folder, locally or in S3."""
        try:
            if not is_s3(place):
                path = Path(place)
                return yaml.safe_load((path / _FILE if path.is_dir() else path).read_bytes())
            prefix = S3Prefix(place, self.account)
            bucket = S3Prefix(f"s3://{prefix.bucket}", self.account)
            for key in filter(None, (prefix.key("").rstrip("/"), prefix.key(_FILE))):
                if (content := bucket.read(key)) is not None:
                    return yaml.safe_load(content)
            raise _bad_config("there is no such object", place)
        except (OSError, yaml.YAMLError) as error:
            raise _bad_config(str(error), place) from error


def _lookup(config: Any, key: str, kind: type, place: str) -> Any:
    """The value at a dotted key, or None."""
    for name in key.split("."):
        if not isinstance(config, dict | None):
            raise _bad_config(f"every parent of {key} must be a mapping", place)
        config = (config or {}).get(name)
    if config is not None and not isinstance(config, kind):
        raise _bad_config(f"{key} should be a {kind.__name__}", place)
    return config


def _bad_config(fault: str, place: str) -> Refused:
    cause = f"the SageMaker SDK's config cannot be used: {fault}"
    return Refused(cause, place, "Fix the file. It may set a VPC or a key that jobs must use.")
