"""Sharding a query on PostgreSQL: `python -m experiments.speed.sql.benchmark [ROWS]`.

By default the table has 2,000,000 rows. It starts a server on loopback, and so needs `initdb`.
The peer's query casts the `numeric` column, which its Parquet file would otherwise hold as text.
"""

import shlex
import subprocess
import sys

from experiments.harness.timing import GBDTLAUNCH, MB, OUT, judge, measure, race, script

FLOATS = ", ".join(f"x{number}" for number in range(12))
TABLE = f"""
    CREATE UNLOGGED TABLE orders AS SELECT (random() < 0.3)::int AS label,
        (random() * 1000)::numeric(10, 2) AS price, (random() * 9)::int AS items,
        'shop ' || (random() * 40)::int AS shop, random() < 0.5 AS gift,
        timestamp '2024-01-01' + random() * interval '300 days' AS ordered,
        {", ".join(f"random() AS x{number}" for number in range(12))}
    FROM generate_series(1, {{rows}})
"""
CAST = f"SELECT label, price::float8, items, shop, gift, ordered, {FLOATS} FROM orders"


def shard(url: str, query: str) -> list[object]:
    return [GBDTLAUNCH, "shard", url, "--query", query]


def main(url: str, rows: int) -> None:
    export = script("speed.sql.peer", url, CAST, file := OUT / "orders.parquet")
    both = " && ".join(shlex.join(map(str, c)) for c in (export, [GBDTLAUNCH, "shard", file]))
    print(f"Shard {rows:,} rows of 18 columns.")
    ours, peer = race(
        {
            "gbdtlaunch shard --query": shard(url, "SELECT * FROM orders"),
            "ADBC to Parquet, then shard": ["sh", "-c", both],
        }
    ).values()
    judge("time over the peer's", ours / peer, 1.3)

    print("Peak memory at half the rows, and at twice.")
    queries = f"SELECT * FROM orders LIMIT {rows // 2}", "TABLE orders UNION ALL TABLE orders"
    few, many = (measure(shard(url, query)).peak_bytes / MB for query in queries)
    print(f"  {few:.0f} MB, and {many:.0f} MB")


def serve(rows: int) -> None:
    """`main` gets a small process of its own, as a child's peak memory includes its parent's."""
    from tests.postgres import serving

    with serving() as database:
        database.run(TABLE.format(rows=rows), "VACUUM ANALYZE orders")
        subprocess.run(script("speed.sql.benchmark", str(rows), database.url), check=True)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
    if sys.argv[2:]:
        main(sys.argv[2], rows)
    else:
        serve(rows)
