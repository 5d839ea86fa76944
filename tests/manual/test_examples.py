"""Every command and block of Python in the manual runs as it is written, page by page.

A page starts in a folder with the tables of tables.py, a Dataset of data.csv and its model. RUN is
that model's run until the page has trained one. AWS is the fake, and Dask a cluster on loopback.
"""

import contextlib
import functools
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.backends.sagemaker.serving import hosting
from gbdtlaunch.cli import main
from tests.backends.sagemaker import fixtures
from tests.hosts import Host, dask_cluster
from tests.manual.examples import PAGES, arguments_of, examples_of, mentions_of
from tests.manual.tables import sparse_rows, write_tables

pytestmark = pytest.mark.slow

# These examples are not run: the real CLI parses the commands, and Python compiles the code.
ONLY_PARSED = {
    r"^gbdtlaunch demo": "takes long; tests/cli runs it on a smaller table",
    r"^gbdtlaunch resume": "needs an interrupted run",
    r"^gbdtlaunch .*--mlflow": "needs a tracking server, as tests/tracking has",
    r"^gbdtlaunch .*--config": "needs Fashion-MNIST",
    r"sagemaker\.create_transform_job": "the simulated SageMaker has no transform jobs",
    r"\.to_sagemaker\(": "needs the SageMaker SDK, as `make test-sdk` has",
    r"postgresql://|athena://": "needs a database, as tests/data/sources has",
    r"odps\.get_table": "needs MaxCompute",
    r"kafka://|iceberg://|s3://lake/": "needs a topic or a lakehouse, as tests/data/sources has",
    r"shap\.plots": "needs shap",
}
# These commands get --dry-run. The README's sweep is then also run, on fewer workers.
ONLY_PLANNED = {
    r"^gbdtlaunch (?!advise).*--(backend|on) sagemaker": "a job on the fake takes long",
    r"^gbdtlaunch (train|sweep|tune).*--instances (\d+,)*([3-9]|\d\d)": "many workers take long",
}


def is_listed(example, patterns):
    return any(re.search(pattern, example.text) for pattern in patterns)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_tables(folder)
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        run = gbdtlaunch.train(gbdtlaunch.shard("data.csv", validation=0.2), rounds=5)
        shutil.copy(run.model, "model.ubj")
    return folder, run.id


@pytest.fixture(scope="module")
def scheduler(_servers):
    with dask_cluster([Host()] * 2, **_servers[0]) as address:
        yield address


class Reader:
    """Types a page's examples in turn, and fills in their placeholders."""

    def __init__(self, request, run_id):
        self._fixture = request.getfixturevalue
        self._names = {
            "gbdtlaunch": gbdtlaunch,
            "json": json,
            "xgboost": xgboost,
            "run": gbdtlaunch.Run(run_id),
            "frame": pd.read_csv("test.csv"),
        }
        self._names["matrix"], self._names["labels"] = sparse_rows()
        self._names["held_out"], self._names["its_labels"] = sparse_rows(seed=1)

    @functools.cached_property
    def _aws(self):
        self._fixture("monkeypatch").setattr(fixtures, "STACK", "gbdtlaunch")
        aws = self._fixture("aws")
        self._fixture("monkeypatch").setattr(hosting, "POLL_SECONDS", 0)
        aws.beyond_the_stack = True  # `setup` is for an administrator
        for folder in ("history", "june"):
            aws.put(f"tables/{folder}/part-0.csv", Path("sales/2024.csv").read_bytes())
        return aws

    def _filled(self, text):
        placeholders = {
            r"s3://BUCKET/datasets/ID": self._upload,
            r"s3://BUCKET": lambda: self._aws.root,
            r"tcp://\S+": lambda: self._fixture("scheduler"),
            r"\bRUN\b": lambda: self._names["run"].id,
        }
        for pattern, value in placeholders.items():
            if re.search(pattern, text):
                text = re.sub(pattern, str(value()), text)
        if re.search(r"stack|setup", text):
            assert self._aws.bucket
        return text

    def _upload(self):
        return gbdtlaunch.shard("data.csv", shards=8, to=self._aws.root).location

    def execute(self, code):
        if named := re.match(r"# (\w+\.py)\n", code):  # a file that later commands name
            Path(named[1]).write_text(code)
        exec(self._filled(code), self._names)

    def enter(self, command, *added):
        capsys = self._fixture("capsys")
        arguments = [*arguments_of(self._filled(command)), *added]
        capsys.readouterr()
        status = main.run(arguments)
        printed = capsys.readouterr()
        assert status == 0, f"{command}\n{printed.out}{printed.err}"
        assert printed.out
        if arguments[0] in ("train", "tune") and "--dry-run" not in arguments:
            self._names["run"] = gbdtlaunch.Run(re.search(r"run-\d{8}-\d{6}-\w+", printed.out)[0])


def parse(command):
    """Through the real CLI, with commands that do nothing."""
    idle = [functools.wraps(c)(lambda **_: None) for cs in main.COMMANDS.values() for c in cs]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(main, "COMMANDS", {"": idle})
        return main.run(arguments_of(command))


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, prepared, request):
    folder, run_id = prepared
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    reader = Reader(request, run_id)
    for example in examples_of(page):
        if is_listed(example, ONLY_PARSED) and example.is_code:
            compile(example.text, page.name, "exec")
        elif is_listed(example, ONLY_PARSED):
            assert parse(example.text) == 0, example.text
        elif example.is_code:
            reader.execute(example.text)
        elif is_listed(example, ONLY_PLANNED):
            reader.enter(example.text, "--dry-run")
            if page.name == "README.md":
                reader.enter(re.sub(r"--instances \S+", "--instances 1,2", example.text))
        elif example.text.startswith("gbdtlaunch deploy"):
            reader.enter(example.text, "--yes")  # as a reader would answer its question
        else:
            reader.enter(example.text)


def test_commands_within_sentences_name_real_commands_and_flags():
    mentions = sorted({mention for page in PAGES for mention in mentions_of(page)})
    assert mentions
    assert not [mention for mention in mentions if parse(f"{mention} --help")]


@pytest.mark.parametrize("wrong", ["trian", "train --round 3", "predict RUN test.csv"])
def test_parsing_alone_notices_a_wrong_command(wrong):
    assert parse(f"gbdtlaunch {wrong}") == main.REFUSED


@pytest.mark.parametrize("pattern", [*ONLY_PARSED, *ONLY_PLANNED])
def test_each_exception_is_still_needed(pattern):
    assert any(is_listed(example, [pattern]) for page in PAGES for example in examples_of(page))
