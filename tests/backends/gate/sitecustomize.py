"""With this folder on PYTHONPATH, workers wait where the file `closed` in it says."""

import builtins
import json
import sys
import time
from pathlib import Path

GATE = Path(__file__).with_name("closed")
PREFIXES = ("round ", "refit round ", "trial ")
_print = builtins.print


def must_wait(text):
    try:
        rounds, from_rank, of = json.loads(GATE.read_text())
    except FileNotFoundError:
        return False
    is_next = text == f"{of} {rounds + 1}"
    if text.startswith("trial ") and of == "round":
        is_next = json.loads(text.removeprefix("trial "))["number"] > rounds
    return is_next and int(sys.argv[2]) >= from_rank


def print_when_open(*values, **options):
    """A worker prints a round's number before it reports the round or saves a checkpoint.

    It prints a trial after saving it and before reporting it, and meanwhile answers no other.
    """
    while values and str(values[0]).startswith(PREFIXES) and must_wait(values[0]):
        time.sleep(0.02)
    _print(*values, **options)


if "--lifeline" in sys.orig_argv:  # a worker, and not the agent that repeats its lines
    builtins.print = print_when_open
