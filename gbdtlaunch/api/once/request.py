"""What a named command asks for, and how that differs from what the name stands for."""

import json
from collections.abc import Mapping
from typing import Any

from ...backends import script_mode_options
from ...common.aws import Account
from ...common.errors import Problem, Refused, refuse
from ...config.hyperparameters import read_params
from ...config.layers import flattened
from ...config.spec import Spec
from ...jobs.training.functions.reading import read_functions
from ...jobs.training.search import with_search_defaults
from ...runs.preset import uses_preset
from ...store.names import NameRecord
from .inputs import OPTIONS, Inputs, change

# The cluster options that may differ between attempts, as none of them changes the result.
PER_ATTEMPT = (
    *("max_cost", "max_runtime", "price", "retries", "heartbeat_timeout", "ignore_memory"),
    *("profile", "stack", "scheduler", "tags"),
)


class Request:
    """The settings and the inputs of one command. Making it reads files, but never a stream."""

    def __init__(self, key: str, spec: Spec, account: Account) -> None:
        if spec.tune:
            spec = with_search_defaults(spec, script_mode_options(spec.cluster))
        self.inputs = Inputs(spec, account)
        self.record = NameRecord(
            name=key,
            command="sweep" if spec.sweep else "tune" if spec.tune else "train",
            settings={k: v for k, v in _settings(spec).items() if k not in self.inputs.named},
            inputs=self.inputs.named,
            max_cost=spec.cluster.max_cost,
        )

    def differences(self, stored: NameRecord) -> list[Problem]:
        asked, remedy = self.record, "Repeat the first command, or choose another --name."
        if asked.command != stored.command:
            cause = f"the name was used with {stored.command}, and this is {asked.command}"
            return [Problem(cause, "the command", remedy)]
        causes = {
            key: f"it is {_shown(asked.settings, key)}, and was {_shown(stored.settings, key)}"
            for key in stored.settings | asked.settings
            if asked.settings.get(key) != stored.settings.get(key)
        }
        for key in stored.inputs | asked.inputs:
            if changed := change(stored.inputs.get(key), asked.inputs.get(key)):
                causes[OPTIONS[key]] = changed
        return [Problem(cause, place, remedy) for place, cause in causes.items()]

    def check_same(self, stored: NameRecord) -> None:
        """Refuse a request that differs from the stored one, naming each difference."""
        if problems := self.differences(stored):
            headline = f"the name {stored.name!r} stands for other settings or files"
            if len(problems) == 1:
                [only] = problems
                raise Refused(
                    f"{only.cause} under the name {stored.name!r}", only.place, only.remedy
                )
            refuse(problems, headline)


def _settings(spec: Spec) -> dict[str, Any]:
    """The settings by dotted key. Defaults are left out, so that a new option changes nothing."""
    is_share = isinstance(spec.data.validation, float)
    exclude: dict[str, Any] = {
        "data": {"source", "to"} if is_share else {"source", "to", "validation"},
        "model": {"params"},
        "cluster": set(PER_ATTEMPT),
        "provenance": True,
    }
    settings = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=exclude)
    settings.setdefault("model", {})["params"] = read_params(spec.model.params)
    settings["model"] |= read_functions(spec.model).checksums
    # No --rounds and --rounds 100 differ, although 100 is the default.
    settings["model"].pop("preset", None)
    if not spec.sweep and uses_preset(spec):
        settings["model"] |= {
            "preset": "auto",
            **spec.model.model_dump(include={"rounds"}, exclude_unset=True),
        }
    if spec.cluster.auto_instances:
        settings.setdefault("cluster", {})["instances"] = "auto"
    if steps := spec.data.steps:
        names = [getattr(step, "__name__", type(step).__name__) for step in steps]
        settings.setdefault("data", {})["steps"] = names
    return dict(flattened(json.loads(json.dumps(settings))))


def _shown(settings: Mapping[str, Any], key: str) -> str:
    return json.dumps(settings[key], ensure_ascii=False) if key in settings else "the default"
