import shutil
from pathlib import Path

import gbdtlaunch
from gbdtlaunch.api.once.launch import plan_launch
from tests.support import refusal

SAMPLE = Path(__file__).with_name("once")
FIRST = {"name": "churn 2026-12-30", "rounds": 3, "shards": 1, "params": {"eta": 0.1}, "to": "root"}


def test_a_stored_name_accepts_its_own_command_and_no_other():
    table = shutil.copytree(SAMPLE, Path("root")) / "data.csv"
    assert plan_launch("train", table, None, FIRST, bool).to_dict() == {"name": FIRST["name"]}
    assert refusal(gbdtlaunch.train, table, **FIRST | {"rounds": 4}).place == "model.rounds"
    table.write_text(table.read_text() + "1,2,a\n")
    assert refusal(gbdtlaunch.train, table, **FIRST).place == "DATA"
