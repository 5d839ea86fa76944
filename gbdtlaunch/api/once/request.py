"""What a named command asks for, and how that differs from what the name stands for."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...backends import script_mode_options
from ...common import machine, text
from ...common.aws import Account
from ...common.console import announce
from ...common.errors import Problem, Refused, refuse
from ...config.hyperparameters import read_params
from ...config.spec import Spec
from ...data.datasets.dataset import Dataset, is_dataset
from ...data.sources.files import File, content_of
from ...data.sources.resolver import SourceResolver
from ...jobs.training.search import with_search_defaults
from ...runtime.util.parallel import ordered_map
from ...store import workspace
from ...store.names import NamedInput, NameRecord

# The cluster options that may differ between attempts, as none of them changes the result.
PER_ATTEMPT = (
    *("max_cost", "max_runtime", "price", "retries", "heartbeat_timeout", "ignore_memory"),
    *("profile", "stack", "scheduler", "tags"),
)
_LAST_DATASET = "the Dataset made last"
_STREAM = "a stream or a frame"
_OPTIONS = {
    "data.source": "DATA",
    "data.validation": "--validation",
    "data.like": "--like",
    "model.from": "--from",
}


class Request:
    """The settings and the files of one command. Making it reads files, but never a stream."""

    def __init__(self, key: str, spec: Spec, account: Account) -> None:
        self._account = account
        self._unreadable: dict[str, Refused] = {}
        if spec.tune:
            spec = with_search_defaults(spec, script_mode_options(spec.cluster))
        tables = {"data.source": spec.data.sources}
        if not isinstance(spec.data.validation, float | None):
            tables["data.validation"] = [spec.data.validation]
        inputs = {name: self._table(name, sources) for name, sources in tables.items()}
        for name, model in {"data.like": spec.data.like, "model.from": spec.model.from_}.items():
            if model:
                inputs[name] = self._model(name, model)
        self.record = NameRecord(
            name=key,
            command="sweep" if spec.sweep else "tune" if spec.tune else "train",
            settings={k: v for k, v in _settings(spec).items() if k not in inputs},
            inputs=inputs,
            max_cost=spec.cluster.max_cost,
        )

    def _table(self, key: str, sources: list[Any]) -> NamedInput:
        if any(map(_is_stream, sources)):
            return NamedInput(given=[_STREAM], files=None)
        given = [source or _LAST_DATASET for source in sources]
        try:
            files = self._fingerprints([source or workspace.last_dataset() for source in sources])
        except Refused as refusal:  # a retry may do without the files
            self._unreadable[key] = refusal
            return NamedInput(given=given, files=None)
        return NamedInput(given=given, files=files)

    def _model(self, key: str, reference: str) -> NamedInput:
        """A file is compared by content. An id or `@NAME` is compared as it is written."""
        if workspace.absolute(reference).is_file():
            return self._table(key, [reference])
        return NamedInput(given=[reference], files=None)

    def _fingerprints(self, sources: list[str]) -> list[tuple[str, str]]:
        if len(sources) == 1 and is_dataset(sources[0], self._account):
            return [(sources[0], f"dataset:{Dataset.at(sources[0], self._account).id}")]
        with tempfile.TemporaryDirectory(prefix="gbdtlaunch-") as scratch:
            tables = SourceResolver(Path(scratch), self._account).resolve(sources)
        files = [file for table in tables for file in (table, *table.side_files.values())]
        return list(ordered_map(_fingerprint, files, machine.cores()))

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
            if change := _change(stored.inputs.get(key), asked.inputs.get(key)):
                causes[_OPTIONS[key]] = change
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

    def announce_unread(self) -> None:
        """Say which inputs could not be compared, when the stored Dataset is used for them."""
        inputs = self.record.inputs
        reasons = {key: f"is {_STREAM}" for key in inputs if inputs[key].given == [_STREAM]}
        reasons |= {key: f"is not here ({why.cause})" for key, why in self._unreadable.items()}
        announce(
            f"{_OPTIONS[key]} {reason}, so it was not read or compared. "
            "The run keeps the rows of its first attempt."
            for key, reason in reasons.items()
        )


def _is_stream(source: object) -> bool:
    """Whether reading it again could block, cost money or give other rows."""
    if not isinstance(source, str):
        return source is not None
    path = workspace.absolute(source)
    return source == "-" or (path.exists() and not (path.is_file() or path.is_dir()))


def _fingerprint(file: File) -> tuple[str, str]:
    """A file's name, and what decides its rows. An object in S3 is not downloaded."""
    assert file.stamp
    content = f"etag:{file.stamp[-1]}" if file.remote else f"sha256:{content_of(file).sha256()}"
    return file.name, "/".join([content, *(f"{k}={v}" for k, v in file.partition.items())])


def _settings(spec: Spec) -> dict[str, Any]:
    """The settings by dotted key. Defaults are left out, so that a new option changes nothing."""
    exclude: dict[str, Any] = {
        "data": {
            "source",
            "to",
            *([] if isinstance(spec.data.validation, float) else ["validation"]),
        },
        "model": {"params"},
        "cluster": set(PER_ATTEMPT),
        "provenance": True,
    }
    settings = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=exclude)
    settings.setdefault("model", {})["params"] = read_params(spec.model.params)
    if spec.cluster.auto_instances:
        settings.setdefault("cluster", {})["instances"] = "auto"
    if steps := spec.data.steps:
        names = [getattr(step, "__name__", type(step).__name__) for step in steps]
        settings.setdefault("data", {})["steps"] = names
    return dict(_flattened(json.loads(json.dumps(settings))))


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _shown(settings: Mapping[str, Any], key: str) -> str:
    return json.dumps(settings[key], ensure_ascii=False) if key in settings else "the default"


def _change(before: NamedInput | None, now: NamedInput | None) -> str | None:
    """How an input differs. Files are compared by content, so they may have moved."""
    if not (before and now and before.files and now.files):
        is_same = before and now and before.given == now.given
        return None if is_same else f"it is {_named(now)}, and was {_named(before)}"
    if [mark for _, mark in before.files] == [mark for _, mark in now.files]:
        return None
    old, new = dict(before.files), dict(now.files)
    changes = {
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
    }
    found = [f"{how}: {text.listed(names, most=3)}" for how, names in changes.items() if names]
    return f"the files differ ({'; '.join(found) or 'in their order'})"


def _named(source: NamedInput | None) -> str:
    return text.listed(source.given, most=3) if source else "not given"
