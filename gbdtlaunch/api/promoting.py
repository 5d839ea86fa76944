"""The verbs that give a model a name, and list the names."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Unpack, overload

from ..common import machine, text
from ..common.aws import aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Error, Refused, as_error, as_notice
from ..runs.access import Where
from ..runs.ending import open_store
from ..runs.run import Run, find_model
from ..store import Storage
from ..store.promotions import History, ModelName, Version, model_names
from ..store.run_store import RunStore
from .signatures import with_options


class PromoteOptions(Where, total=False):
    kms_key: str | None


class NamedModel(text.ShownAsFacts):
    """What `@NAME` meant when it was read. It goes wherever a model does, as that version."""

    def __init__(self, name: ModelName, history: History, notices: Sequence[str] = ()) -> None:
        self._stored, self._history, self.notices = name, history, list(notices)
        self.name: str = name.name
        self.version: int = history.current.number
        self.run: str = history.current.run
        self.model: str = name.model_uri(history.current)

    @property
    def history(self) -> list[dict[str, Any]]:
        """Every version, oldest first, with who promoted it and who rolled it back."""
        return [self._describe(version) for version in self._history.versions]

    def _describe(self, version: Version) -> dict[str, Any]:
        undone = version.rolled_back
        return {
            "version": version.number,
            "run": version.run,
            "model": self._stored.model_uri(version),
            "promoted_at": version.promoted.at,
            "promoted_by": version.promoted.by,
            "rolled_back_at": undone and undone.at,
            "rolled_back_by": undone and undone.by,
        }

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch promote --json` prints."""
        return {
            "name": self.name,
            "version": self.version,
            "run": self.run,
            "model": self.model,
            "history": self.history,
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        promoted = self._history.current.promoted
        return {
            "Name": f"@{self.name} (version {self.version})",
            "Run": self.run,
            "Promoted": f"{promoted.at} by {promoted.by}",
            "Model": self.model,
        }

    def __fspath__(self) -> str:
        return self.model

    def __repr__(self) -> str:
        return f"<NamedModel @{self.name}, version {self.version}>"


class NamedModels(Sequence[NamedModel]):
    """The named models of one store. A history that cannot be read is reported, and hides none."""

    def __init__(self, root: Storage) -> None:
        self._location = root.location
        self._models: list[NamedModel] = []
        self.notices: list[str] = []
        for name in model_names(root):
            try:
                if history := name.read():
                    self._models.append(NamedModel(name, history))
            except (Error, OSError) as error:
                self.notices.append(as_notice(as_error(error)))
        announce(self.notices)

    @overload
    def __getitem__(self, index: int) -> NamedModel: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[NamedModel]: ...

    def __getitem__(self, index: int | slice) -> NamedModel | Sequence[NamedModel]:
        return self._models[index]

    def __len__(self) -> int:
        return len(self._models)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch models --json` prints."""
        return {"models": [model.to_dict() for model in self], "notices": self.notices}

    def _rows(self) -> Iterator[list[str]]:
        yield ["Name", "Version", "State", "Run", "Promoted", "By"]
        for model in self:
            for each in reversed(model.history):
                standing = "current" if each["version"] == model.version else "earlier"
                state = "rolled back" if each["rolled_back_at"] else standing
                origin = [each["run"], each["promoted_at"], each["promoted_by"]]
                yield [f"@{model.name}", str(each["version"]), state, *origin]

    def __str__(self) -> str:
        if not self:
            return f"There are no named models in {self._location}."
        return text.columns(list(self._rows()))

    def __repr__(self) -> str:
        return repr(self._models)


@with_options
def promote(
    model: Run | str | os.PathLike[str] | None = None,
    name: str | None = None,
    *,
    rollback: bool = False,
    **options: Unpack[PromoteOptions],
) -> NamedModel:
    """Point `@NAME` at a model, or with `rollback` back at the one that it meant before.

    The store keeps its own copy of the model. Promoting the current model again changes nothing.

    Args:
        model: A Run, its id, a model file, an s3:// location or another `@NAME`. With
            `rollback` there is none, and the name may come first.
        name: The name, with or without its @.
        rollback: Undo the name's latest promotion.

    Returns:
        The NamedModel, with its `name`, `version`, `run`, `model` and `history`.

    Raises:
        Refused: There is no such model, or no earlier version. The name is unchanged.

    Example:
        >>> gbdtlaunch.promote(run, "churn").version
        1
    """
    store = open_store(options)
    with aws_errors_as_refused():
        if rollback:
            stored = ModelName(_root(store), _name_to_roll_back(model, name))
        elif model is None or not isinstance(name, str):
            remedy = "Give both, or a name with --rollback."
            raise Refused("a promotion needs a MODEL and a NAME", "NAME", remedy)
        else:
            stored = ModelName(_root(store), name)
            content, run = _whole_model(model, store)
    # An error from here on is no refusal, as a write whose answer was lost may have landed.
    if rollback:
        return NamedModel(stored, stored.roll_back())
    history, is_new = stored.promote(content, run)
    notices = [] if is_new else [f"@{stored.name} is this model already, so nothing was changed."]
    if not store.shared and (files := store.at(store.files("runs", run).location)).is_remote:
        shared = f"Add --to {files.store.location} to share it, as its run is."
        notices.append(f"@{stored.name} is kept only in this workspace. {shared}")
    announce(notices)
    return NamedModel(stored, history, notices)


@with_options
def models(**options: Unpack[Where]) -> NamedModels:
    """List the named models of the store that `to`, `stack` or the config names, or the workspace.

    Returns:
        A sequence of NamedModel, in the order of their names.

    Example:
        >>> versions = {each.name: each.version for each in gbdtlaunch.models()}
    """
    with aws_errors_as_refused():
        return NamedModels(_root(open_store(options)))


def _root(store: RunStore) -> Storage:
    return (store.shared or store).storage


def _name_to_roll_back(first: object, second: object) -> str:
    given = [each for each in (first, second) if each is not None]
    if len(given) != 1 or not isinstance(given[0], str):
        remedy = "Run `gbdtlaunch promote NAME --rollback`."
        raise Refused("--rollback takes a NAME, and no MODEL", "--rollback", remedy)
    return given[0]


def _whole_model(model: Run | str | os.PathLike[str], store: RunStore) -> tuple[bytes, str]:
    """The content of a model that can predict without its run's record, and that run's id."""
    machine.require_xgboost()
    from ..models.loading import open_model  # these load XGBoost
    from ..models.thresholds import CORRECTED

    path = find_model(model, store)
    content, predictor = path.read_bytes(), open_model(path, store=store)
    # The first release's built-in models are corrected on loading, if their record is at hand.
    if predictor.booster.attr(CORRECTED) and CORRECTED.encode() not in content:
        content = bytes(predictor.booster.save_raw("ubj"))
    return content, predictor.about.run
