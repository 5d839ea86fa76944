"""Queries on a real PostgreSQL and on SQLite, by URL and through cursors."""

import logging
import signal
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote
from uuid import UUID

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import gbdtlaunch
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.common.aws import Account
from gbdtlaunch.config import source_url
from gbdtlaunch.config.options import build_spec
from gbdtlaunch.data.sources.resolver import SourceResolver
from tests.postgres import PASSWORD
from tests.support import all_lines, eventually, refusal, write

ORDERS = """
    CREATE TABLE orders AS
    SELECT (n % 7 > 3)::int AS label, (n % 7 + n / 1000.0)::numeric(10, 3) AS price,
        (ARRAY['red', 'blue'])[1 + n % 2] AS colour
    FROM generate_series(1, 400) AS n
"""
ALL = "SELECT * FROM orders"
QUICK = {"rounds": 3, "threads": 1, "shards": 2}


@pytest.fixture(autouse=True)
def _no_remembered_password(monkeypatch):
    monkeypatch.setattr(source_url, "_given", {})


@pytest.fixture
def shop(postgres):
    postgres.run(ORDERS)
    return postgres


def rows_of(source, query=None):
    """The rows as the source hands them to the readers."""
    spec = build_spec({"source": source, "query": query}).data
    [file] = SourceResolver(Path(), Account(), spec).resolve(spec.sources)
    return pa.ipc.open_stream(file.path.read_bytes()).read_all()


def sqlite_with(*values):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE cells (cell)")
        database.executemany("INSERT INTO cells VALUES (?)", [(each,) for each in values])
    return "sqlite:///shop.db"


def no_dataset(workspace):
    return not list(workspace.glob("datasets/*/manifest.json"))


UUID_TEXT = "0a0b0c0d-0000-4000-8000-000000000001"
# An expression, the kind of feature that it is, and its value.
TYPES = [
    ("true", "boolean", True),
    ("2::int2", "number", 2),
    ("2::int4", "number", 2),
    ("9007199254740993::int8", "number", 2**53 + 1),
    ("4000000000::oid", "number", 4 * 10**9),
    ("1.5::float4", "number", 1.5),
    ("0.1::float8", "number", 0.1),
    ("-12.34::numeric(10, 2)", "number", -12.34),
    ("1e-30::numeric", "number", 1e-30),
    ("9007199254740993::numeric(18)", "number", 2**53 + 1),
    ("12345678901234567890123::numeric(30)", "number", Decimal(12345678901234567890123)),
    ("3.5::price", "number", 3.5),
    ("12.34::money", "number", 12.34),
    ("'1 year 1 month 2 days 3.5 s'::interval", "number", (365.25 + 32) * 86_400 + 3.5),
    ("'-14 months'::interval", "number", -(365.25 + 60) * 86_400),
    ("'10:00'::time", "number", datetime(1, 1, 1, 10).time()),
    ("'10:00+02'::timetz", "number", datetime(1, 1, 1, 8).time()),
    ("'2024-02-29'::date", "date", date(2024, 2, 29)),
    ("'2024-02-29 10:00'::timestamp", "date", datetime(2024, 2, 29, 10)),
    ("'2024-02-29 10:00+02'::timestamptz", "date", datetime(2024, 2, 29, 8, tzinfo=UTC)),
    ("'é'::text", "text", "é"),
    ("'007'::varchar(9)", "text", "007"),
    ("'a'::char(3)", "text", "a"),
    ("'glad'::mood", "text", "glad"),
    ("'ab'::bytea", "text", b"ab"),
    (f"'{UUID_TEXT}'::uuid", "text", UUID(UUID_TEXT)),
    ("'[1]'::json", "text", "[1]"),
    ("'[1]'::jsonb", "text", "[1]"),
    ("'10.0.0.1'::inet", "text", "10.0.0.1/32"),
    ("B'101'", "text", "101"),
    ("point(1, 2)", "text", "(1,2)"),
    ("int4range(1, 3)", "text", "[1,3)"),
    ("'a b'::tsvector", "text", "'a' 'b'"),
    ("row(1, 2)", "text", "(1,2)"),
    ("ARRAY[1, NULL]", "vector", [1, None]),
    ("ARRAY[1.5, 2.25]", "vector", [1.5, 2.25]),
    ("ARRAY[1.5::money, 2::money]", "vector", [1.5, 2]),
    ("row(2.5)::box_size", "number", 2.5),
]


def test_every_type_of_postgresql_has_its_value_and_its_kind_of_feature(postgres):
    postgres.run(
        "CREATE TYPE mood AS ENUM ('glad')",
        "CREATE TYPE box_size AS (depth numeric)",
        "CREATE DOMAIN price AS numeric(8, 2)",
    )
    names = [f"c{number}" for number in range(len(TYPES))]
    cells = ", ".join(f"{sql} AS {name}" for name, (sql, *_) in zip(names, TYPES, strict=True))
    query = f"""SELECT n % 2 AS label, cells.* FROM generate_series(0, 39) AS n
        LEFT JOIN (SELECT {cells}) AS cells ON n > 0 ORDER BY n"""

    missing, filled = rows_of(postgres.url, query)[:2].drop_columns("label").to_pylist()
    assert list(filled.values()) == [value for *_, value in TYPES]
    assert set(missing.values()) == {None}

    dataset = gbdtlaunch.shard(postgres.url, query=query, shards=1)
    kinds = {each.name.partition(".")[0]: each.kind for each in dataset.manifest.encoding.inputs}
    assert kinds == {name: kind for name, (_, kind, _) in zip(names, TYPES, strict=True)}


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("'infinity'::date", "infinite"),
        ("'-infinity'::timestamptz", "infinite"),
        ("12345678901234567890123::numeric", "more digits than a float"),
    ],
)
def test_a_value_that_would_be_changed_is_refused(postgres_server, cell, cause):
    error = refusal(rows_of, postgres_server.url, f"SELECT {cell} AS odd")
    assert cause in error.cause
    assert error.place.endswith("column 'odd'")


def test_a_numeric_that_is_not_a_number_is_missing(postgres_server):
    query = "SELECT 'NaN'::numeric AS a, 'NaN'::numeric(9) AS b"
    [row] = rows_of(postgres_server.url, query).to_pylist()
    assert np.isnan(row["a"])
    assert row["b"] is None


def test_a_url_a_cursor_a_stream_and_a_file_give_the_same_shards(shop):
    price = [round(n % 7 + n / 1000, 3) for n in range(1, 401)]
    table = {"label": [int(each >= 4) for each in price], "price": price}
    parquet.write_table(pa.table(table | {"colour": ["blue", "red"] * 200}), "orders.parquet")
    expected = all_lines(gbdtlaunch.shard("orders.parquet"))

    assert all_lines(gbdtlaunch.shard(shop.url, query=f"{ALL}; -- every one")) == expected
    with shop.connect() as connection, connection.cursor() as cursor:
        assert all_lines(gbdtlaunch.shard(cursor.execute(ALL))) == expected
        assert all_lines(gbdtlaunch.shard(cursor.execute(ALL).fetch_record_batch())) == expected
        assert "decimal point" in refusal(rows_of, cursor.execute("SELECT 1::money")).cause
    assert (
        all_lines(gbdtlaunch.shard(duckdb.connect().execute("FROM 'orders.parquet'"))) == expected
    )


def test_a_query_runs_again_and_equal_rows_reuse_the_dataset(shop, caplog):
    first = gbdtlaunch.shard(shop.url, query=ALL)
    with caplog.at_level(logging.INFO):
        assert gbdtlaunch.shard(shop.url, query=ALL).id == first.id
    assert "Reusing" in caplog.text
    shop.run("INSERT INTO orders VALUES (1, 5, 'red')")
    assert gbdtlaunch.shard(shop.url, query=ALL).to_dict()["rows_in"] == 401


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders RETURNING *",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT nextval('numbers')",
    ],
)
def test_a_query_cannot_write(shop, query):
    shop.run("CREATE SEQUENCE numbers")
    refusal(gbdtlaunch.shard, shop.url, query=query)
    assert len(rows_of(shop.url, ALL)) == 400
    assert rows_of(shop.url, "SELECT is_called FROM numbers").to_pylist() == [{"is_called": False}]


def test_a_function_in_the_query_sees_the_same_snapshot(postgres_server):
    query = "SELECT current_setting('transaction_isolation') AS level"
    assert rows_of(postgres_server.url, query)["level"].to_pylist() == ["repeatable read"]


@contextmanager
def cut_after(database, size):
    """The database behind a relay, which closes once it has passed on `size` bytes."""
    arguments = [sys.executable, Path(__file__).with_name("relay.py"), database.port, size]
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE) as relay:
        try:
            yield replace(database, port=int(relay.stdout.readline()))
        finally:
            relay.kill()


MANY = "SELECT n % 2 AS label, {} AS x FROM generate_series(1, 100000) AS n"


def test_a_connection_that_breaks_gives_an_error_and_no_dataset(postgres_server, workspace):
    with cut_after(postgres_server, 10**6) as relayed:
        error = refusal(gbdtlaunch.shard, relayed.url, query=MANY.format("n"))
    assert "closed the connection" in error.cause
    assert no_dataset(workspace)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("CASE WHEN n = 90000 THEN pg_terminate_backend(pg_backend_pid()) END", "connection"),
        ("1 / (90000 - n)", "division by zero"),
    ],
)
def test_a_query_that_ends_part_way_gives_no_dataset(postgres_server, workspace, cell, cause):
    assert cause in refusal(gbdtlaunch.shard, postgres_server.url, query=MANY.format(cell)).cause
    assert no_dataset(workspace)


def test_an_interrupt_cancels_the_query(postgres_server, monkeypatch):
    running = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def is_running():
        with postgres_server.connect() as connection, connection.cursor() as cursor:
            return cursor.execute(running).fetchall()

    def interrupt():
        eventually(is_running)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for first in (1, 90_000):  # before any row has come, and after some
            threading.Thread(target=interrupt, daemon=True).start()
            query = MANY.format(f"CASE WHEN n = {first} THEN pg_sleep(3600)::text END")
            with pytest.raises(KeyboardInterrupt):
                rows_of(postgres_server.url, query)
            eventually(lambda: not is_running())
    finally:
        signal.signal(signal.SIGINT, before)


def has_password(text):
    return "hunter2" in text


@pytest.mark.slow
def test_a_model_is_trained_and_used_from_a_config_and_no_file_or_line_has_the_password(
    shop, workspace, capsys, caplog
):
    caplog.set_level(logging.DEBUG)
    write(f"data: {{source: '{shop.url}', query: '{ALL}', validation: 0.2}}", "shop.yaml")
    run = gbdtlaunch.train(config="shop.yaml", name="nightly", **QUICK)
    gbdtlaunch.report(run)
    reading = [shop.url, "--query", ALL, "--json"]
    assert command(["predict", run.id, *reading, "--out", "scores.csv"]) == 0
    assert command(["evaluate", run.id, *reading]) == 0
    assert command(["diff", run.id, "shop.yaml"]) == 0
    assert command(["train", *reading, "--dry-run"]) == 0

    assert len(Path("scores.csv").read_text().splitlines()) == 401
    [source] = gbdtlaunch.Dataset(run.to_dict()["dataset"]).manifest.sources
    assert (source.name, source.rows) == (shop.public_url, 400)
    stored = [path for path in workspace.rglob("*") if path.is_file()]
    assert not [path for path in stored if has_password(path.read_text("latin-1"))]
    assert not has_password("".join(capsys.readouterr()) + caplog.text)

    # A retry does not need the table, and a replay with other options runs the same query.
    shop.run("ALTER TABLE orders RENAME TO gone")
    assert gbdtlaunch.train(config="shop.yaml", name="nightly", **QUICK).id == run.id
    other = {"config": "shop.yaml", "query": f"{ALL} LIMIT 9", "name": "nightly"}
    assert refusal(gbdtlaunch.train, **other, **QUICK).place in ("data.query", "--query")
    assert '"orders" does not exist' in refusal(gbdtlaunch.replay, run, seed=1).cause


@pytest.mark.parametrize(
    "arguments",
    [
        ["shard", "postgresql://owner:hunter2@{}/postgres", "--query", "SELECT 1"],
        ["shard", "postgresql://owner@{}/postgres?password=hunter2", "--query", "SELECT 1"],
        ["shard", "postgresql://owner:hunter2%zz@{}/postgres", "--query", "SELECT 1"],
        ["shard", "postgresql://owner:a/hunter2@{}/postgres", "--query", "SELECT 1"],
        ["shard", "postgresql://owner@{}/postgres?password=a&hunter2", "--query", "SELECT 1"],
        ["shard", "postgresql://owner:hunter2@{}/postgres"],
        ["shard", "mysql://owner:hunter2@{}/postgres", "--query", "SELECT 1"],
        ["shard", "data.csv", "--to", "postgresql://owner:hunter2@{}/postgres"],
        ["shard", "postgresql://owner:hunter2@{}/postgres", "--on", "sagemaker"],
        ["predict", "postgresql://owner:hunter2@{}/postgres", "data.csv", "--out", "a.csv"],
    ],
    ids=" ".join,
)
def test_no_error_has_the_password(postgres_server, arguments, capsys):
    address = f"127.0.0.1:{postgres_server.port}"
    assert command([each.format(address) for each in [*arguments, "--json", "--debug"]]) == 2
    assert not has_password("".join(capsys.readouterr()))


def test_a_traceback_does_not_lead_to_the_password(postgres_server):
    url = postgres_server.public_url.replace("@", ":hunter2%zz@")
    error = refusal(gbdtlaunch.shard, url, query="SELECT 1")
    assert not has_password("".join(traceback.format_exception(error)))


def test_the_password_may_come_from_the_environment(postgres_server, monkeypatch):
    assert "password" in refusal(rows_of, postgres_server.public_url, "SELECT 1").cause
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(rows_of(postgres_server.public_url, "SELECT 1")) == 1


@given(st.text("a1é :/@?#&=%+\\", min_size=1), st.booleans())
def test_any_password_leaves_a_url_and_returns_to_it(password, is_parameter):
    secret, public = quote(password, safe=""), "postgresql://me@host:1/shop?sslmode=require"
    url = f"{public}&password={secret}" if is_parameter else public.replace("@", f":{secret}@")
    assert source_url.without_secrets(url) == public
    assert source_url.with_secrets(public) == url


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1] * 70_000 + [0.123456789012], 0.123456789012),
        ([None] * 70_000 + ["late"], "late"),
        (["?", 0.123456789012], "0.123456789012"),
        ([None, 2**60 + 1], 2**60 + 1),
        (["text", b"\xff"], b"\xff"),
    ],
    ids=["a late float", "late text", "a float among text", "a large integer", "bytes"],
)
def test_sqlite_keeps_each_value_whatever_the_first_rows_hold(values, expected):
    cells = rows_of(sqlite_with(*values), "SELECT cell FROM cells ORDER BY rowid")["cell"]
    assert (len(cells), cells[-1].as_py()) == (len(values), expected)


def test_sqlite_keeps_the_order_reads_dates_and_is_found_from_a_config():
    url = sqlite_with(*(f"2024-01-{day:02}" for day in range(1, 29)))
    query = "SELECT rowid % 2 AS label, cell AS day FROM cells ORDER BY cell DESC;"
    assert rows_of(url, query)["day"][0].as_py() == "2024-01-28"
    write(f"data: {{source: 'sqlite:///../shop.db', query: '{query}'}}", "configs/shop.yaml")
    manifest = gbdtlaunch.shard(config="configs/shop.yaml").manifest
    assert [each.kind for each in manifest.encoding.inputs] == ["date"]
    assert manifest.tables("train") == [f"sqlite:///{Path('shop.db').absolute()}"]
    # The config's query is for its own table.
    other = gbdtlaunch.shard(write("label,x\n0,1\n1,2\n"), config="configs/shop.yaml", shards=1)
    assert "query" not in other.manifest.command


def test_a_plain_cursor_has_its_types_from_all_its_rows():
    sqlite_with(*range(70_000))
    query = """SELECT iif(cell < 69999, NULL, 'x') AS late, iif(cell < 69999, 1, 0.5) AS wider,
        iif(cell < 69999, cell, '?') AS mixed FROM cells"""
    with closing(sqlite3.connect("shop.db")) as database:
        assert "no result" in refusal(rows_of, database.cursor()).cause
        rows = rows_of(database.execute(query))
        assert "no rows" in refusal(gbdtlaunch.shard, database.execute(f"{query} LIMIT 0")).cause
    assert len(rows) == 70_000
    assert rows[-2:].to_pydict() == {
        "late": [None, "x"],
        "wider": [1, 0.5],
        "mixed": ["69998", "?"],
    }


def test_a_cursor_that_fails_part_way_gives_no_dataset(workspace):
    sqlite_with(*range(70_000))
    with closing(sqlite3.connect("shop.db")) as database:
        database.create_function("checked", 1, lambda cell: 1 / (69_000 - cell))
        refusal(gbdtlaunch.shard, database.execute("SELECT cell % 2, checked(cell) FROM cells"))
    assert no_dataset(workspace)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ("sqlite:///shop.db", {}, "requires --query"),
        ("data.csv", {"query": ALL}, "--query requires a database"),
        ("sqlite://shop.db", {"query": ALL}, "three slashes"),
        ("sqlite:///other.db", {"query": ALL}, "no such database"),
        ("sqlite:///data.csv", {"query": ALL}, "not a database"),
        ("sqlite:///shop.db", {"query": ALL}, "no such table: orders"),
        ("sqlite:///shop.db", {"query": "DELETE FROM cells"}, "syntax error"),
        ("sqlite:///shop.db", {"query": "SELECT * FROM cells WHERE 0"}, "no rows"),
        ("sqlite:///shop.db", {"query": ALL, "validation": "sqlite:///shop.db"}, "one query"),
    ],
)
def test_a_mistake_is_refused(data, options, words):
    sqlite_with(1, 2)
    write("label,x\n" + "0,1\n" * 200)
    assert words in refusal(gbdtlaunch.shard, data, **options).cause
    assert not Path("other.db").exists()


def test_a_retry_or_a_variant_never_gets_other_rows_by_running_the_query_again():
    url = "sqlite:///absent.db"  # so a refusal for another cause shows that no query ran
    search = {"folds": 2, "out": "folds.csv", "name": "nightly"}
    assert "retry" in refusal(gbdtlaunch.tune, url, query=ALL, **search).cause
    vary = {"data.seed": [1, 2]}
    assert "stay the same" in refusal(gbdtlaunch.sweep, url, query=ALL, vary=vary).cause
    vary = {"data.query": [ALL, "SELECT 1"]}
    assert "no such database" in refusal(gbdtlaunch.sweep, url, vary=vary).cause


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite.dbapi", None)
    error = refusal(gbdtlaunch.shard, sqlite_with(1), query=ALL)
    assert 'pip install ".[sql]"' in error.remedy


@pytest.mark.slow
def test_a_search_writes_out_of_fold_predictions_of_a_query(shop):
    options = {"trials": 1, "folds": 2, "out": "folds.csv", "carry": "price"}
    gbdtlaunch.tune(shop.url, query=ALL, **options, **QUICK)
    assert len(Path("folds.csv").read_text().splitlines()) == 401


@pytest.mark.slow
def test_dask_shards_a_query_as_this_machine_does(shop):
    on_dask = gbdtlaunch.shard(shop.url, query=ALL, on="dask", workers=1, to="there")
    assert all_lines(on_dask) == all_lines(gbdtlaunch.shard(shop.url, query=ALL))
