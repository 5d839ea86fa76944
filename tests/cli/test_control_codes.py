"""Names in a user's files are shown, and never obeyed by the terminal."""

import gbdtlaunch
from tests.support import cli, refusal, write

CODE = "\x1b[2J"


def test_no_command_prints_an_escape_code_of_a_table_or_its_name():
    rows = "".join(f"{n % 2},{n % 7},u{n}\n" for n in range(60))
    table = write(f"y{CODE},x{CODE},id{CODE}\n{rows}", f"in{CODE}/data{CODE}.csv")
    write("notes", f"in{CODE}/notes{CODE}.docx")
    shown = [
        cli("shard", f"in{CODE}", "--shards", 1, "--label", 0, "--to", f"to{CODE}"),
        cli("shard", f"{table}.absent", status=2),
        cli("clean", "--dry-run", "--to", f"to{CODE}"),
    ]
    for done in shown:
        assert "\x1b" not in done.stdout + done.stderr
        assert "\\x1b[2J" in done.stdout + done.stderr


def test_the_sdk_spells_them_out_in_errors_and_keeps_them_in_their_fields():
    error = refusal(gbdtlaunch.shard, f"absent{CODE}.csv")
    assert "\x1b" not in str(error)
    assert error.place == f"absent{CODE}.csv"
