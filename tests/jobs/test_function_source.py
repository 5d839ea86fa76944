"""What of a user's function is sent as source, and what is refused."""

import functools
import importlib.util
import json
import linecache
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from gbdtlaunch.config.spec import ModelSpec
from gbdtlaunch.jobs.training.functions.checking import image_problems
from gbdtlaunch.jobs.training.functions.reading import read_functions
from gbdtlaunch.runtime.functions.check import faults
from gbdtlaunch.runtime.functions.source import Function, FunctionFailed
from tests.support import refusal, write

COSTS = {"over": np.float32(1.5), "under": np.array([2.0, math.inf])}
RANDOM = np.random.default_rng(0)
ROWS = list(range(50_000))


@pytest.fixture(autouse=True)
def fresh_lines():
    """Loading a function replaces its file's cached lines, which only a worker should see."""
    yield
    linecache.clearcache()


def read(function):
    return read_functions(ModelSpec(objective_function=function)).objective


def sent(function):
    return Function.from_dict(json.loads(json.dumps(asdict(read(function)))))


def doubled(value):
    return 2 * value


twice = doubled


def scaled_by(scale, shift):
    def loss(margin: Path, label, shift=shift, *, power=1 / 2) -> "Function":
        costs = [COSTS[name] for name in ("over", "under")]
        return twice(expit(margin)) * scale + shift + power, costs, math.floor(label)

    return loss


def test_a_function_is_sent_with_the_plain_values_and_functions_that_it_uses():
    function = scaled_by(3, 0.25)
    copy = sent(function)
    assert repr(copy(0.0, 2.5)) == repr(function(0.0, 2.5))
    assert copy.loaded.__globals__ is not function.__globals__


def test_the_checksum_follows_the_values_and_not_the_place():
    checksums = [read(scaled_by(*each)).checksum for each in [(3, 1), (3, 1), (4, 1), (3, 2)]]
    assert checksums[0] == checksums[1]
    assert len(set(checksums)) == 3
    here, there = (write("def f(m, y): ...\n", name) for name in ("a.py", "other/b.py"))
    assert read(f"{here}:f").checksum == read(f"{there}:f").checksum


def noisy(margin, label):
    return RANDOM.normal()


def by_row(margin, label):
    return ROWS


def computed_default(margin, label, scale=math.e):
    return scale


@functools.lru_cache
def cached(margin, label):
    return margin


def closure_over(table):
    def loss(margin, label):
        return table

    return loss


def counting():
    calls = 0

    def loss(margin, label):
        nonlocal calls
        calls += 1

    return loss


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (noisy, "noisy refers to RANDOM, whose value (Generator)"),
        (by_row, "ROWS, whose value (large list)"),
        (closure_over(Path()), "loss refers to table"),
        (computed_default, "math.e"),
        (counting(), "changes calls"),
        (cached, "not cached"),
        (lambda margin, label: 0, "lambda"),
        (functools.partial(doubled), "not partial"),
        ("losses.py", "FILE.py:NAME"),
        ("s3://bucket/losses.py:f", "FILE.py:NAME"),
        ("absent.py:f", "cannot be read"),
        ("losses.py:g", "does not define g"),
        ("broken.py:f", "not valid Python"),
    ],
)
def test_what_cannot_be_sent_is_refused_by_name(function, words):
    write("def f(margin, label): ...\n", "losses.py")
    write("def f(margin, label:\n", "broken.py")
    assert words in refusal(read, function).cause


@pytest.mark.parametrize("edited", ["margin + 2 * label", "margin - 3 * label", "margin - 2 * K"])
def test_a_function_whose_file_was_edited_after_its_import_is_refused(edited):
    source = "K = 1\ndef f(margin, label):\n    return {}\n"
    path = Path(write(source.format("margin - 2 * label"), "edited.py")).absolute()
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(source.format(edited))
    assert "has changed" in refusal(read, module.f).cause


def test_reading_a_file_does_not_run_it():
    write("open('ran', 'w').close()\ndef f(margin, label): ...\n", "losses.py")
    assert read("losses.py:f").name == "f"
    assert not Path("ran").exists()


def test_a_traceback_quotes_the_users_lines_where_the_file_is_absent():
    write("def g(x):\n    return 1 / x\n\ndef f(x):\n    return g(x)\n", "losses.py")
    function = sent("losses.py:f")
    Path("losses.py").unlink()
    with pytest.raises(FunctionFailed, match=r"losses.py, line 2: return 1 / x") as caught:
        function(0)
    assert "line 5, in f\n    return g(x)" in caught.value.frames
    assert "source.py" not in caught.value.frames


def faults_of(source, role="objective_function", divides_rows=True):
    write(f"import numpy as np\n{source}\n", "losses.py")
    functions = read_functions(ModelSpec(**{role: "losses.py:f"}))
    request = {"functions": asdict(functions), "params": {"objective": "reg:squarederror"}}
    request |= {"labels": np.arange(40.0).tolist(), "divides_rows": divides_rows}
    return " ".join(fault["cause"] for fault in faults(request))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(m, y): return m - y", "two arrays"),
        ("def f(m, y): return (m - y)[:, None], 1", "of shape (40, 1)"),
        ("def f(m, y): return np.where(y == 3, np.nan, m - y), 1", "of nan for margin"),
        ("def f(m, y): return np.sign(m - y), 0 * m", "more than 0"),
        ("def f(m, y): return y - m, 1", "wrong sign"),
        ("def f(y_true, y_pred): return y_pred - y_true, 1", "named y_true"),
        ("def f(m, y): return (m - y) / len(m), 1", "among other rows"),
        ("def f(m, dtrain): return dtrain.get_label()", "get_label"),
        ("def f(m, y): raise SystemExit(1)", "SystemExit"),
    ],
)
def test_a_faulty_loss_is_found_on_a_sample(source, words):
    assert words in faults_of(source)


def test_a_sound_function_passes_on_a_sample():
    assert not faults_of("def f(m, y): return np.sign(m - y), 1")
    assert not faults_of("def f(m, y): return (m - y) / (1 + (m - y) ** 2), 1")
    assert not faults_of("def f(m, y): return (m - y) / len(m), 1", divides_rows=False)
    assert not faults_of("def f(p, y, w): return np.nan", "metric_function")
    assert "one number" in faults_of("def f(p, y, w): return 'wape', 1.0", "metric_function")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import torch.nn, json, numpy", "imports 'torch',"),
        ("try: ...\nexcept* OSError: ...", "Python 3.10"),
    ],
)
def test_source_that_an_image_cannot_run_is_found(source, words):
    write(f"{source}\ndef f(m, y): ...\n", "losses.py")
    functions = read_functions(ModelSpec(objective_function="losses.py:f"))
    [problem] = image_problems(functions, (3, 10), ("numpy",))
    assert words in problem.cause
