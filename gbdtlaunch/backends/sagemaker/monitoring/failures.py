"""Why a job failed and what to do about it, from its hosts' errors and SageMaker's reason."""

import re
from collections.abc import Iterable, Mapping

from ....runtime.supervise.process import PEER_FAILURE

_ERROR = re.compile(r"\b(?:\w+Error|\w*Exception):(?: .*)?$|terminate called.+|what\(\):.+")
_NOT_A_MESSAGE = re.compile(r"\s*(Stack trace:|Traceback \(|During handling|The above exception)")
# XGBoost's "[09:06:44] src/tree/x.cc:78:" and, in a chain of causes, "- [x.cc:78|09:06:44]:".
_SOURCE_LINE = re.compile(r"\[[\d:]{8}\] \S+:\d+:|(- )?\[\S+:\d+\|[\d:]{8}\]:")
_TIMEOUT = re.compile(r"Poll timeout: ?(\d+)")
_NEVER_JOINED = re.compile("Broken pipe|Failed to (bootstrap|connect to the tracker)")

_SCRIPT_MODE_WAITS = (
    "The built-in algorithm does not wait for a host that loads or computes more slowly than the "
    "rest. Use --mode script, which does."
)
_CUT_OFF = (
    "the container failed. SageMaker cut its traceback before the cause, which is not in the logs "
    "so far. They can trail a job by minutes, and `gbdtlaunch status` looks again."
)
_REMEDIES = {  # by pattern; the first that matches is given
    "CapacityError": "AWS had no such instances free. Try later, or another type or region.",
    "more memory|bad_alloc|MemoryError": (
        "It ran out of memory. Use more instances, or a larger type."
    ),
    "No space left|[Dd]isk (space|full)": "A disk was full. More instances would each hold less.",
    "InternalServerError": "The fault is SageMaker's. Resume the run.",
    "AccessDenied|Access Denied|Forbidden|not authorized": (
        "The execution role lacks a permission; see `gbdtlaunch doctor`."
    ),
    "CannotPull|[Pp]ull(ing)? (the )?image": (
        "Check --image-version, and that the execution role may pull that image."
    ),
    "[Ll]abel (must|contains)": "Choose a task and an objective that suit the labels.",
    "[Hh]yperparameter|Invalid Parameter|for [Pp]arameter": (
        "Correct that parameter, or use --mode script, which takes XGBoost's own."
    ),
}


def last_error(lines: Iterable[str]) -> str | None:
    """The last exception in one host's output, on one line.

    A message continues in the next line after a colon. XGBoost's collective lists its causes below
    the message, each after a dash, and the root cause last.
    """
    parts: list[str] = []
    is_open = False
    for line in map(str.rstrip, lines):
        if not line:
            continue
        continues = is_open and (parts[-1].endswith(":") or line.startswith("- "))
        if continues and not _NOT_A_MESSAGE.match(line):
            parts.append(line)
        elif error := _ERROR.search(line):
            parts, is_open = [error[0]], True
        else:
            is_open = False
    return " ".join(_SOURCE_LINE.sub("", " ".join(parts)).split()) or None


def failure_reason(reported: str, errors: Mapping[int, str], waits_for_hosts: bool) -> str:
    """`reported` is SageMaker's FailureReason, and `errors` has each rank's last error."""
    by_host = {f"algo-{rank + 1}": error for rank, error in sorted(errors.items())}
    reported = _without_traceback(reported)
    for host, error in by_host.items():
        if not (
            PEER_FAILURE.search(error) or _TIMEOUT.search(error) or _NEVER_JOINED.search(error)
        ):
            return _sentences(f"{host}: {error}", _remedy(error) or _remedy(reported))
    if remedy := _remedy(reported):  # a host that was killed logs nothing, and its peers time out
        return _sentences(reported, remedy)
    remedy = None if waits_for_hosts else _SCRIPT_MODE_WAITS
    for host, error in by_host.items():
        if timeout := _TIMEOUT.search(error):
            cause = f"{host} waited {timeout[1]} s for another host, and gave up (Poll timeout)"
            return _sentences(cause, remedy)
    if by_host:
        host, error = next(iter(by_host.items()))
        cause = f"{host} lost contact with another host: {error}"
        return _sentences(cause, remedy if _NEVER_JOINED.search(error) else None)
    return reported


def _without_traceback(reported: str) -> str:
    """SageMaker keeps the first 1,024 characters of a traceback, which rarely reach the cause."""
    _, is_traceback, frames = reported.partition("Traceback (most recent call last):")
    if not is_traceback:
        return " ".join(reported.split())
    error = last_error(frames.splitlines())
    if error and not (error.endswith(":") or PEER_FAILURE.search(error)):
        return error
    return _CUT_OFF


def _remedy(error: str) -> str | None:
    return next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, error)), None)


def _sentences(cause: str, remedy: str | None) -> str:
    return f"{cause.rstrip('.')}. {remedy}" if remedy else cause
