"""Reads the source of the functions that the options name. Nothing here runs it."""

import symtable
import tokenize
from collections.abc import Mapping
from typing import Any

from ....common.errors import Problem, Refused, did_you_mean, refuse
from ....config.options import flag, spec_of
from ....config.spec import FUNCTION_OPTIONS, ModelSpec
from ....runtime.functions.source import Excerpt, Function, Functions, name_in
from ....store import workspace
from .capturing import capture

_MAX_BYTES = 2**20


def read_functions(model: ModelSpec) -> Functions:
    loss, metric = (_read(getattr(model, option), flag(option)) for option in FUNCTION_OPTIONS)
    return Functions(loss, metric, bool(model.maximize))


def check_unchanged(functions: Functions, recorded: Mapping[str, str]) -> None:
    """A config has only the checksums of its run's functions, so they must be named again."""
    problems = []
    for option, earlier in recorded.items():
        if not (given := functions.checksums.get(option)):
            cause = f"the run used the function {earlier}, and stored code is never run"
            remedy = f"Name it again, as in {flag(option)} FILE.py:{name_in(earlier)}."
            problems.append(Problem(cause, flag(option), remedy))
        elif given != earlier:
            cause = f"the run used the function {earlier}, and this is {given}"
            remedy = "Give the source that it used, or start a new run with this one."
            problems.append(Problem(cause, flag(option), remedy))
    refuse(problems)


def check_named_again(options: Mapping[str, Any], recorded: Mapping[str, str]) -> None:
    """Refuse options that do not name exactly the recorded functions."""
    given = {name: options[name] for name in FUNCTION_OPTIONS if options.get(name) is not None}
    for option in given.keys() - recorded.keys():
        raise Refused("the run began without such a function", flag(option), "Leave it out.")
    check_unchanged(read_functions(spec_of({"model": given}).model), recorded)


def _read(given: Any, option: str) -> Function | None:
    if given is None:
        return None
    return (
        _from_file(given, f"{option} {given}") if isinstance(given, str) else capture(given, option)
    )


def _from_file(given: str, place: str) -> Function:
    """The whole file is sent, so the function may use all that it defines."""
    file, _, name = given.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()) or "://" in file:
        remedy = "Give a file on this machine and a name in it, as in losses.py:wape."
        raise Refused("a function is named as FILE.py:NAME", place, remedy)
    path = workspace.absolute(file)
    try:
        with tokenize.open(path) as opened:  # honours a declared encoding, and unifies line ends
            text = opened.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise Refused("the file is over the limit of 1 MiB", place, "Move the function out.")
        symbols = symtable.symtable(text, str(path), "exec").get_symbols()
    except OSError as error:
        raise Refused(f"the file cannot be read: {error.strerror}", place, "Check it.") from None
    except (SyntaxError, ValueError) as error:
        raise Refused(f"the file is not valid Python: {error}", place, "Correct it.") from None
    defined = [each.get_name() for each in symbols if each.is_assigned() or each.is_imported()]
    if name not in defined:
        remedy = did_you_mean(name, defined, "Define it at the top level of the file.")
        raise Refused(f"the file does not define {name}", place, remedy)
    return Function(name, [Excerpt(str(path), 1, text)])
