"""Random expressions give the values that polars' SQL gives, which is the dialect of --where."""

import random
import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from gbdtlaunch import Refused
from gbdtlaunch.data.preprocess.derive.deriver import Deriver
from gbdtlaunch.data.preprocess.derive.evaluator import FUNCTIONS
from gbdtlaunch.data.preprocess.derive.parsing import parse
from gbdtlaunch.data.preprocess.derive.values import Unsupported
from gbdtlaunch.data.preprocess.schema import Column, Derivation, Derived, Format, Source
from gbdtlaunch.data.readers.batch import Batch
from gbdtlaunch.data.readers.spellings import Markers

ROWS, SEEDS = 48, range(3)
WORDS = ["", " a b ", "Ab-c", "12", "-7", "+3", "1.50", "1e3", "é-ß", "a\\b", "a\nb", "50%", "ΟΣ"]
TYPES = {
    **dict.fromkeys("ij", "integer"),
    **dict.fromkeys("xy", "double"),
    **dict.fromkeys("su", "text"),
    **dict.fromkeys("de", "date"),
    **{"g": "real", "b": "boolean", "t": "timestamp"},
}
PARTS = ["year", "isoyear", "quarter", "month", "week", "day", "doy", "dow", "isodow"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]

# By the type of their result. A capital letter in braces is an expression of that type: I integer,
# D decimal, F float, N any number, B boolean, S text, A date, T timestamp. {c} is a small constant.
# X is an inexact float, which is never compared or rounded, as its last digit may differ.
LEAVES = {
    "I": ["i", "j", "i", "{c}", "100", "-3"],
    "D": ["(i * 0.07)", "0.5", "(j + 2.25)", "0.1"],
    "F": ["x", "y", "(x / y)", "(i / j)"],
    "B": ["b", "(i > 2)"],
    "S": ["s", "u", "s", "'a'", "'-'"],
    "A": ["d", "e"],
    "T": ["t"],
    "X": ["(x / 3)", "(pi() * x)"],
    "c": list("0123"),
    "compare": ["=", "<>", "!=", "<", "<=", ">", ">="],
}
FORMS = {
    "I": [
        *(f"({{I}} {operator} {{I}})" for operator in ("+", "-", "*", "%", "//")),
        *(f"{name}({{I}})" for name in ("abs", "sign", "floor", "round")),
        *(f"{name}({{I}}, {{I}})" for name in ("mod", "div", "nullif", "greatest", "ifnull")),
        *(f"EXTRACT({part} FROM {{{kind}}})" for part in PARTS for kind in "AT"),
        *(f"{name}({{A}})" for name in ["year", "quarter", "month", "week", "day"]),
        *(f"{name}({{A}})" for name in ["dayofmonth", "dayofweek", "dayofyear"]),
        *(f"{name}({{T}})" for name in ("hour", "minute", "second")),
        *(f"datediff('{unit}', {{A}}, {{T}})" for unit in UNITS),
        *["date_diff('day', {A}, {A})", "date_part('hour', {T})", "CAST({A} AS BIGINT)"],
        *["(- {I})", "({I} + {B})", "pow(i, {c})", "({I} - {I} * {I} % 7 + 1)", "(x // 2)"],
        *["length({S})", "char_length({S})", "strpos({S}, {S})", "POSITION('a' IN {S})"],
        *["TRY_CAST({S} AS BIGINT)", "TRY_CAST({N} AS BIGINT)", "{B}::BIGINT"],
        *["CASE WHEN {B} THEN {I} WHEN {B} THEN {I} END", "CASE {S} WHEN '12' THEN 1 ELSE {I} END"],
    ],
    "D": [
        *["({D} + {I})", "({D} - {D})", "({I} * {D})", "({I} / 4.0)", "({D} / 7)", "({D} % 2.5)"],
        *["round({D}, 1)", "round({D})", "ceil({D})", "trunc({D})", "coalesce({I}, {D})"],
        *["({D} // 0.3)", "sign({D})", "if({B}, {D}, {I})"],
    ],
    "F": [
        *["({F} + {N})", "({N} - {F})", "({F} * {N})", "({F} / y)", "({F} % 2)", "(x % y)"],
        *(
            f"{name}({{F}})"
            for name in ["abs", "sign", "floor", "ceiling", "trunc", "round", "sqrt"]
        ),
        *["round({F}, {c})", "coalesce({F}, {N})", "least({F}, {N})", "greatest({N}, {F}, y)"],
        *["CAST({N} AS DOUBLE)", "{I}::FLOAT", "TRY_CAST({S} AS DOUBLE)"],
        "CASE WHEN {B} THEN {F} ELSE {N} END",
        *["(g * 0.1 + 1)::DOUBLE", "(g + i)", "(g * y)", "(CAST(x AS REAL) - g)::DOUBLE"],
    ],
    "X": [
        *(
            f"{name}({{N}})"
            for name in ["ln", "log2", "log10", "log1p", "exp", "cbrt", "degrees", "radians"]
        ),
        *(f"{name}(x)" for name in ["sin", "cos", "tan", "asin", "acos", "atan"]),
        *[
            "pi() * x",
            "(pi() * x)",
            "log({F}, 3)",
            "atan2(x, y)",
            "power({F}, 2)",
            "pow({I}, 0.5)",
            "({F} / {I})",
        ],
        *["EXTRACT(epoch FROM {T})", "(({T} - {A}) / INTERVAL '1 day')"],
    ],
    "B": [
        *(f"({{{a}}} {{compare}} {{{b}}})" for a, b in ("NN", "NN", "DI", "SS", "AA", "AT", "BB")),
        *["({B} AND {B})", "({B} OR NOT {B} AND {B})", "(NOT {I} > 1)", "({B} IS NOT TRUE)"],
        *[
            "({N} IS NULL)",
            "({S} IS NOT NULL)",
            "({I} IS DISTINCT FROM {I})",
            "(g > 0.1)",
            "({F} < {N})",
        ],
        *["({I} IN (1, 2, NULL))", "({S} NOT IN ('12', ''))", "({N} NOT BETWEEN 0 AND {I})"],
        *["({S} LIKE '_%b%')", "({S} NOT ILIKE 'a%')", "({S} LIKE 'a\\b')", "({S} LIKE 'a_b')"],
        *["starts_with({S}, {S})", "ends_with({S}, 'c')", "CAST({I} AS BOOLEAN)"],
        *["({A} > DATE '2020-02-29')", "({T} - {A} > INTERVAL '90 days')"],
    ],
    "S": [
        *(f"{name}({{S}})" for name in ["lower", "upper", "reverse", "trim", "ltrim", "rtrim"]),
        *(f"CAST({{{kind}}} AS TEXT)" for kind in "IDFBAT"),
        *["({S} || {S} || {I})", "concat({S}, {I})", "concat_ws('/', {S}, {S}, {B})"],
        *["left({S}, {I})", "right({S}, {I})", "substr({S}, {I}, {c})", "substring({S}, {I})"],
        *["SUBSTRING({S} FROM 2 FOR 2)", "replace({S}, '-', '.')", "TRIM(LEADING '1' FROM {S})"],
        *["split_part({S}, '-', {c})", "split_part({S}, ' ', -1)", "lpad({S}, 4, '0')"],
        *["rpad({S}, 3)", "coalesce({S}, {S})", "least({S}, {S})", "CAST(x * 1e15 AS TEXT)"],
        *["CAST(x * 1e-5 AS TEXT)", "CAST(g * 1e12 AS TEXT)", "CAST(g * 1e-6 AS TEXT)"],
    ],
    "A": [
        *["({A} + INTERVAL '1 month')", "({A} - INTERVAL '2 years')", "({A} - INTERVAL '3 hours')"],
        *["CAST({T} AS DATE)", "greatest({A}, {A})", "coalesce({A}, DATE '2000-01-01')"],
    ],
    "T": [
        *["({T} + INTERVAL '1 day 90 minutes')", "({T} - INTERVAL '1 month')", "{A}::TIMESTAMP"],
        *["({T} + ({A} - {A}))", "if({B}, {A}, {T})"],
    ],
}


def filled(draw, form, depth):
    """The form with a random expression for each of its operands."""

    def operand(found):
        kind = draw.choice("IDF") if found[1] == "N" else found[1]
        is_leaf = depth <= 0 or kind not in FORMS or draw.random() < 0.3
        return filled(draw, draw.choice((LEAVES if is_leaf else FORMS)[kind]), depth - 1)

    return re.sub(r"{(\w+)}", operand, form)


def make_table(draw):
    def day():
        return date(
            draw.choice([1969, 2020, 2021]), draw.choice([1, 3, 12]), draw.choice([1, 3, 31])
        )

    def number():
        return draw.choice([0.0, 0.1, 0.5, -2.5, 3.0, round(draw.gauss(0, 30), 2)])

    cells = {
        "integer": lambda: draw.choice([0, 1, 2, -1, 100, draw.randint(-50, 50)]),
        "double": number,
        "real": number,
        "text": lambda: draw.choice(WORDS),
        "boolean": lambda: draw.random() < 0.5,
        "date": day,
        "timestamp": lambda: (
            datetime(*day().timetuple()[:3]) + timedelta(draw.choice([0, 1]) * draw.random())
        ),
    }
    return pa.table(
        {
            name: pa.array(
                [None if draw.random() < 0.12 else cells[kind]() for _ in range(ROWS)],
                pa.float32() if kind == "real" else None,
            )
            for name, kind in TYPES.items()
        }
    )


def derived(sql, table):
    sources = {name: Source(Column(name), kind, False) for name, kind in TYPES.items()}
    derivation = Derivation([Derived("result", sql, parse(sql, "test"))], sources)
    batch = Batch(np.arange(len(table)), {name: table[name].chunk(0) for name in TYPES})
    Deriver(derivation, {0: Format()}, Markers()).add_to(batch, ["result"], None)
    assert not batch.unusable_faults, sql
    return pl.Series(batch.column("result"))


def by_polars(sql, table):
    """What is not finite is missing in a derived column."""
    found = pl.DataFrame(table).with_columns(result=pl.sql_expr(sql))["result"]
    found = found.cast(pl.Float64) if found.dtype.is_decimal() else found
    return found.set(~found.is_finite().fill_null(True), None) if found.dtype.is_float() else found


def check(sql, table, is_inexact=False):
    ours, theirs = derived(sql, table), by_polars(sql, table)
    assert ours.dtype == theirs.dtype or (ours.dtype.is_integer() and theirs.dtype.is_integer()), (
        sql
    )
    if is_inexact:
        tolerance = 1e-5 if ours.dtype == pl.Float32 else 1e-12
        np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), tolerance, err_msg=sql)
    else:
        assert ours.to_list() == theirs.to_list(), sql


def expressions(seed):
    """Every form once, over random operands."""
    draw = random.Random(seed)
    return [(kind, filled(draw, form, 2)) for kind, forms in FORMS.items() for form in forms]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_have_the_values_and_types_of_polars(seed):
    table = make_table(random.Random(seed))
    for kind, sql in expressions(seed):
        check(sql, table, is_inexact=kind == "X")


def test_operators_without_parentheses_group_as_in_polars_or_are_refused():
    draw, chains, compared = random.Random(0), 300, 0
    table = make_table(draw)
    operators = [*"+-*%<=", "//", "<>", "||", "AND", "OR", "IS DISTINCT FROM", "BETWEEN 0 AND"]
    operands = ["i", "j", "b", "b", "- i", "NOT b", "j IS NULL", "b IS NOT TRUE", "i IN (1, 2)"]
    for _ in range(chains):
        sql = " ".join(draw.choice(each) for each in [*(operands, operators) * 2, operands])
        try:
            ours, theirs = derived(sql, table), by_polars(sql, table)
        except (Refused, Unsupported, pl.exceptions.PolarsError):
            continue
        assert ours.to_list() == theirs.to_list(), sql
        compared += 1
    assert compared > chains / 20


def test_the_expressions_use_every_function():
    used = {name for seed in SEEDS for _, sql in expressions(seed) for name, _ in parse(sql, "")}
    assert FUNCTIONS.keys() - used == {"date_trunc"}  # which polars has only in a whole query


@pytest.mark.parametrize("unit", UNITS)
def test_date_trunc_agrees_with_a_query(unit):
    table, sql = make_table(random.Random(0)), f"date_trunc('{unit}', t)"
    expected = pl.DataFrame(table).sql(f"SELECT {sql} FROM self").to_series()
    assert derived(sql, table).to_list() == expected.to_list()
