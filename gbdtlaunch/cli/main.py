"""The `gbdtlaunch` command: its subcommands, and how each kind of ending is reported."""

import inspect
import logging
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from ..common.console import log
from ..common.errors import CheckFailed, Error, Refused, as_error
from ..common.version import __version__
from ..runtime.util import startup
from .arguments import Debug
from .commands.advise import advise
from .commands.clean import clean
from .commands.demo import demo
from .commands.deploy import deploy
from .commands.diff import diff
from .commands.doctor import doctor
from .commands.evaluate import evaluate
from .commands.export import export
from .commands.logs import logs
from .commands.models import models
from .commands.predict import predict
from .commands.promote import promote
from .commands.replay import replay
from .commands.report import report
from .commands.resume import resume
from .commands.runs import runs
from .commands.setup import setup
from .commands.shard import shard
from .commands.status import status
from .commands.stop import stop
from .commands.sweep import sweep
from .commands.train import train
from .commands.tune import tune
from .commands.undeploy import undeploy
from .output import echo, print_json, show

FAILED, REFUSED, CHECK_FAILED, INTERRUPTED, TERMINATED = 1, 2, 3, 130, 143
_EPILOG = "Start with: gbdtlaunch train data.csv --label COLUMN"

# A command with `**options` receives the options that the spec declares for its name.
COMMANDS: dict[str, list[Callable[..., None]]] = {
    "From a table to a model": [shard, advise, train, sweep, tune, evaluate, predict, export],
    "Runs and studies": [runs, status, logs, stop, resume, report, diff, replay],
    "Models in use": [promote, models, deploy, undeploy],
    "Set-up": [demo, setup, doctor, clean],
}


class Interrupted(Exception):
    """Wraps KeyboardInterrupt, which Typer would otherwise swallow."""


class Terminated(KeyboardInterrupt):
    """SIGTERM. It unwinds as Ctrl-C does, which stops free runs and releases leases."""


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def terminate(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one ends the process at once
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # it can set no handler
        yield
        return
    earlier = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _without_types(parameters: list[Any]) -> list[Any]:
    """Typer shows <bool> beside a switch that has no metavar, its own --help included."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


def build_app(chosen: str | None) -> typer.Typer:
    """Only the chosen command gets its options. The others are just listed, to start quickly."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(epilog=_EPILOG)(_root)
    for panel, commands in COMMANDS.items():
        for command in commands:
            register = app.command(
                command.__name__, cls=_Command, help=command.__doc__, rich_help_panel=panel
            )
            register(_with_options(command) if command.__name__ == chosen else lambda: None)
    return app


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
    own = dict(inspect.signature(command).parameters)
    declared = []
    if own.pop("options", None):
        from .options import parameters_of, sdk_value  # loads the spec, which takes a while

        declared = parameters_of(command.__name__)

    def invoke(debug: bool, **given: Any) -> None:
        startup.defer_numpy_tools()  # it loads numpy, which --help does not need
        options = {p.name: sdk_value(p.name, given[p.name]) for p in declared}
        try:
            with _sigterm_as_interrupt():
                command(**given | options)
        except KeyboardInterrupt as interrupt:  # Typer would drop its notes
            raise Interrupted from interrupt

    debug = inspect.Parameter(
        "debug", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Debug
    )
    parameters = [*own.values(), *declared, debug]
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {p.name: p.annotation for p in parameters}
    return invoke


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gbdtlaunch {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", hidden=True)] = False,
) -> None:
    """Shard a table, train XGBoost on many machines, and measure what each one buys."""


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up late: a progress bar replaces it


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    app = build_app(next((word for word in arguments if not word.startswith("-")), None))
    try:
        return app(arguments or ["--help"], prog_name="gbdtlaunch", standalone_mode=False) or 0
    except CheckFailed as failure:
        if failure.result is not None:
            show(failure.result, "--json" in arguments)
        echo(f"error: {failure}", err=True)
        return CHECK_FAILED
    except Exception as exception:
        if "--debug" in arguments:
            traceback.print_exc()
        # An exception's notes say what is still running.
        if isinstance(exception, Interrupted):
            notes = getattr(exception.__cause__, "__notes__", [])
            remedy = " ".join(notes) or "`gbdtlaunch runs` shows whether anything still runs."
            is_sigterm = isinstance(exception.__cause__, Terminated)
            error = Error("terminated" if is_sigterm else "interrupted", "gbdtlaunch", remedy)
            code, notes = TERMINATED if is_sigterm else INTERRUPTED, []
        else:
            error, notes = _explained(exception), getattr(exception, "__notes__", [])
            code = REFUSED if isinstance(error, Refused) else FAILED
    echo(f"error: {error}", *notes, err=True)
    if "--json" in arguments:
        print_json({"error": error.to_dict() | {"remedy": " ".join([error.remedy, *notes])}})
    return code


def _explained(exception: Exception) -> Error:
    if isinstance(exception, Error | OSError):
        return as_error(exception)
    if isinstance(exception, typer.TyperException):
        command = getattr(getattr(exception, "ctx", None), "command_path", "gbdtlaunch")
        return Refused(exception.format_message(), command, f"See `{command} --help`.")
    cause = f"{type(exception).__name__}: {exception}"
    return Error(cause, "gbdtlaunch", "This is a bug. Please report it, with --debug's output.")


def main() -> NoReturn:
    startup.skip_scikit_learn()
    startup.collect_garbage_rarely()
    startup.let_blas_threads_sleep()
    log.addHandler(_ToStandardError())
    log.setLevel(logging.INFO)
    sys.exit(run(sys.argv[1:]))
