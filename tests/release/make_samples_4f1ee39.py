"""Store one of everything that release 4f1ee39 writes, as a sample for later releases to open.

Run it in a checkout of the release: `python -m tests.release.make_samples_4f1ee39 FOLDER`. Table
jobs need IMAGE_PYTHON and IMAGE_WHEELS, as `make test-image` sets them.
"""

import csv
import json
import math
import os
import random
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

import polars as pl
import pyarrow as pa
from pyarrow import parquet

import gbdtlaunch
import tests.conftest  # noqa: F401 (keeps boto3 away from any real account)
from gbdtlaunch.api.inventory import table_jobs
from tests.backends.sagemaker.fake import script_host
from tests.backends.sagemaker.fake.servers import serving
from tests.release.samples import table_named
from tests.release.samples_4f1ee39 import (
    CASES,
    SEARCH,
    SHARDING,
    STOPPED,
    STOPPED_AFTER,
    TRAINING,
    in_thousands,
    table_to_predict,
)
from tests.support import REPOSITORY, eventually

ROWS, NEW_ROWS = 120, 40
BINARY_SUFFIXES = (".ubj", ".zip", ".gz", ".parquet", ".f32", ".sparse")
draw = random.Random(0)
pick, number = draw.choice, draw.randrange


def zoned_typed(is_new):
    zone = timezone(timedelta(hours=pick([-8, 1, 9])))
    seen = datetime(2024, 3, number(1, 29), number(24), number(60), tzinfo=zone)
    local = datetime(2024, 5, number(1, 29), number(24))
    load = seen.hour + seen.day + local.hour + local.day + draw.random()
    return {"label": round(load, 2), "seen": seen, "local": local}


def zoned(is_new):
    row = zoned_typed(is_new)
    return row | {"seen": row["seen"].isoformat(), "local": row["local"].isoformat()}


def western(is_new):
    """So few letters outside ASCII would suit many encodings."""
    towns, size = ["Århus", "Málaga", "Køge", "Œuilly", "Bern"], number(20)
    town = pick(towns)
    return {"label": towns.index(town) * 5 + size / 4, "town": town, "size": size}


def fraud(is_new):
    """The rare class is first in sorted order, so the release made the common one positive."""
    amount, channel = number(1000), pick(["web", "shop", "phone"])
    is_fraud = amount + 200 * (channel == "web") + number(300) > 1100
    return {"label": "fraud" if is_fraud else "legit", "amount": amount, "channel": channel}


def spellings(is_new):
    codes, hashes = ["1", "1.0", "01", "2", "x"], ["1e50", "68e3", "a3f0", "00e1"]
    code, digest, age = pick(codes), pick(hashes), pick([-999, 20, 40, 60])
    label = 4 * codes.index(code) + 3 * hashes.index(digest) + abs(age) % 7 + 0.5
    return {"label": label, "code": code, "hash": digest, "age": age}


def houses(is_new):
    price, width, depth = number(50, 400) * 1000, number(4, 12), number(5, 20)
    rent = price / 2000 + width * depth + draw.gauss(0, 20)
    return {"label": round(rent, 1), "price": price, "width": width, "depth": depth}


def queries(is_new):
    query, match = number(15), number(1000)
    grade = min(3, (match + number(400)) // 350)
    return {"label": grade, "query": f"q{query}", "weight": 1 + query % 3, "match": match}


def claims(is_new):
    years, age = pick([0.5, 1, 2, 4]), number(18, 80)
    row = {"label": round(years * draw.random() * 90 / age), "age": age}
    return row | {"log_years": round(math.log(years), 4), "weight": pick([1, 2, 20])}


def visits(is_new):
    user, device = number(30 if is_new else 25), int(draw.expovariate(0.2))
    shop = int(draw.expovariate(0.4))
    label = ["buy", "browse", "leave"][(user + (device > 5) + (draw.random() < 0.1) * shop) % 3]
    return {"label": label, "user": f"u{user}", "device": 2**60 + device, "shop": f"s{shop}"}


def vectors(is_new):
    point, floor = [number(9) / 2, number(9) / 2], number(3)
    return {"label": point[0] - point[1] + floor + 0.25, "point": point, "home": {"floor": floor}}


def clicks(is_new):
    """A line of libsvm, in which a stored 0 matters. The last feature is rare."""
    cells = {index: number(3) for index in sorted(draw.sample(range(6), 3))}
    label = int(cells.get(0) == 0 or cells.get(3, 0) > 1)
    return f"{label}:{pick([1, 2])} " + " ".join(f"{i}:{value}" for i, value in cells.items())


def write_tables():
    Path("tables").mkdir()
    texts = (zoned, western, fraud, spellings, houses, queries, claims, visits)
    for make in (*texts, zoned_typed, vectors, clicks):
        for suffix, count in (("", ROWS), ("-new", NEW_ROWS)):
            rows = [make(is_new=bool(suffix)) for _ in range(count)]
            stem = f"tables/{make.__name__.replace('_', '-')}{suffix}"
            if make is clicks:
                Path(f"{stem}.libsvm").write_text("\n".join(rows) + " 9:1\n")
            elif make in texts:
                encoding = "cp1252" if make is western else "utf-8"
                with Path(f"{stem}.csv").open("w", encoding=encoding, newline="") as file:
                    lines = [rows[0], *(row.values() for row in rows)]
                    csv.writer(file, lineterminator="\n").writerows(lines)
            else:
                parquet.write_table(pa.Table.from_pylist(rows), f"{stem}.parquet")
    in_thousands(pl.read_csv("tables/houses-new.csv")).write_csv("tables/houses-prepared.csv")


@contextmanager
def held_after(count):
    """Workers save a checkpoint each round, and get no further than this round or trial."""
    with tempfile.TemporaryDirectory() as folder:
        gate = shutil.copytree(REPOSITORY / "tests/backends/gate", Path(folder, "gate"))
        (gate / "closed").write_text(json.dumps([count, 0, "round"]))
        path, start = os.pathsep.join([str(gate), str(REPOSITORY)]), script_host.start

        def start_with_gate(request, *rest):
            environment = request["Environment"] | {"PYTHONPATH": str(gate)}
            return start(request | {"Environment": environment}, *rest)

        with (
            mock.patch.dict(os.environ, PYTHONPATH=path),
            mock.patch.object(script_host, "start", start_with_gate),
            mock.patch("gbdtlaunch.worker.job.Job.checkpoint_seconds", 0),
        ):
            yield


def stopped_run(dataset, options, after_a_restart=False):
    with held_after(STOPPED_AFTER):
        run = gbdtlaunch.train(dataset, detach=True, retries=1, **options)
        eventually(lambda: run.to_dict()["rounds"] == STOPPED_AFTER)
        if after_a_restart:
            os.kill(run.to_dict()["workers"][0]["pid"], signal.SIGKILL)
            eventually(lambda: "going on from the checkpoint" in run.logs())
        run.stop()
    return run


def stopped_search():
    with held_after(0):
        search = gbdtlaunch.tune(table_named("fraud"), detach=True, **SEARCH, **TRAINING)
        eventually(lambda: search.trials)
        search.stop()
    return search


def store_on_sagemaker(datasets, runs):
    """The fake's jobs end at once, so a result is stored as final without the usual wait."""
    wheels = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": os.environ["IMAGE_WHEELS"]}
    with (
        serving() as (endpoints, _, clients),
        mock.patch.dict(os.environ, endpoints | wheels),
        mock.patch("gbdtlaunch.backends.sagemaker.results.LATE_DATA_SECONDS", -1),
    ):
        template = (REPOSITORY / "infra/gbdtlaunch.yaml").read_text()
        clients["cloudformation"].create_stack(
            StackName="example", TemplateBody=template, Capabilities=["CAPABILITY_IAM"]
        )
        s3, account = clients["s3"], {"stack": "example", "yes": True}
        [bucket] = [each["Name"] for each in s3.list_buckets()["Buckets"]]

        job = {"backend": "sagemaker", "instances": 2, "rounds": TRAINING["rounds"], **account}
        runs["builtin"] = gbdtlaunch.train(datasets["sparse"], mode="builtin", **job)
        job |= {"mode": "script", "params": {"max_depth": 3}}
        runs["script"] = gbdtlaunch.train(datasets["ids"], **job)
        with held_after(STOPPED_AFTER):
            runs["script, stopped"] = run = gbdtlaunch.train(datasets["ids"], detach=True, **job)
            eventually(lambda: f"round {STOPPED_AFTER} " in run.logs())
            run.stop()
            eventually(lambda: run.state == "stopped")

        s3.upload_file(table_named("fraud"), bucket, "tables/fraud.csv")
        table, out = f"s3://{bucket}/tables/fraud.csv", f"s3://{bucket}/scores/fraud/"
        gbdtlaunch.shard(table, on="sagemaker", **SHARDING, **account)
        gbdtlaunch.predict(runs["fraud"], table, out=out, on="sagemaker", **account)

        for key in [each["Key"] for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]:
            if "/code/" not in key and "/wheels-" not in key:  # copies of the program, and large
                (path := Path("bucket", bucket, key)).parent.mkdir(parents=True, exist_ok=True)
                s3.download_file(bucket, key, str(path))


def store_everything():
    """Returns what the release says of each thing that it stored."""
    datasets, runs, training = {}, {}, {}
    for name, (table, sharding, training[name]) in CASES.items():
        datasets[name] = gbdtlaunch.shard(table_named(table), **sharding)
        runs[name] = gbdtlaunch.train(datasets[name], **training[name])
    datasets["child"] = gbdtlaunch.shard(table_named("visits-new"), like=runs["ids"], **SHARDING)
    training["child"] = TRAINING | {"from_": runs["ids"]}
    runs["child"] = gbdtlaunch.train(datasets["child"], **training["child"])
    for name in STOPPED:
        runs[f"{name}, stopped"] = stopped_run(datasets[name], training[name], name == "offset")

    searches = {"completed": gbdtlaunch.tune(table_named("fraud"), **SEARCH, **TRAINING)}
    searches["stopped"] = stopped_search()
    runs["search"] = searches["completed"].best
    study = gbdtlaunch.sweep(datasets["sparse"], instances=[1, 2], **TRAINING | {"rounds": 2})
    store_on_sagemaker(datasets, runs)

    Path("predictions").mkdir()
    for name in (name for name in runs if "stopped" not in name):
        table = table_named(table_to_predict(name))
        gbdtlaunch.predict(runs[name], table, out=f"predictions/{name}.csv")
    for name in ("experts", "uniform-experts"):
        table = table_named("houses-new")
        gbdtlaunch.predict(runs[name], table, expert=1, out=f"predictions/{name}-1.csv")
    gbdtlaunch.export(runs["ids"], "model.tar.gz")

    jobs = {job.to_dict()["command"]: job for job in table_jobs(Path("workspace")).opened.values()}
    kinds = {"datasets": datasets, "runs": runs, "searches": searches, "table_jobs": jobs}
    kinds["studies"] = {"sweep": study}
    return {kind: {n: each.to_dict() for n, each in made.items()} for kind, made in kinds.items()}


def main(destination):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["GBDTLAUNCH_HOME"] = "workspace"
        write_tables()
        Path("documents.json").write_text(json.dumps(store_everything(), indent=1) + "\n")
        for path in [path for path in Path().rglob("*") if path.is_file()]:
            if path.suffix in (".png", ".html", ".lock"):  # made again when they are needed
                path.unlink()
            elif path.suffix not in BINARY_SUFFIXES:
                path.write_bytes(path.read_bytes().replace(os.fsencode(folder), b"/example"))
        shutil.copytree(folder, destination)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
