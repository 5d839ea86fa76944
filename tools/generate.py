"""Write the files that follow from the options' declarations: `make generate`."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter

from gbdtlaunch.config.catalog import OPTIONS, Entry, input_types, options_of
from gbdtlaunch.config.declaration import GROUPS
from gbdtlaunch.config.hyperparameters import ALIASES, READERS
from gbdtlaunch.config.spec import FUNCTION_OPTIONS, SECTIONS, Spec

REPOSITORY = Path(__file__).parent.parent
# A verb's keywords extend those of an earlier verb where they can.
VERBS = (
    *("undeploy", "export", "deploy", "evaluate", "predict", "resume"),
    *("shard", "train", "sweep", "tune", "advise", "replay"),
)

KEYWORDS_HEAD = '''\
"""The verbs' keywords, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict
'''
MANUAL_HEAD = """\
<!-- `make generate` writes this page from gbdtlaunch/config/sections/. -->

# Options

An option is a flag, an SDK keyword and a [config](reference.md#config) key. The keyword is the
last part of the key, but `from_` for `from`. `plan()` takes the options of `train`. The format of a
table is detected unless you set it.
"""


def python_type(annotation: Any) -> str:
    """What a caller may pass for a field, as source code."""
    names = []
    for kind in input_types(annotation):
        origin, parts = get_origin(kind), get_args(kind)
        if origin in (tuple, list):
            names.append(f"Sequence[{python_type(parts[0])}]")
        elif origin is dict:
            names.append(f"Mapping[{python_type(parts[0])}, {python_type(parts[1])}]")
        elif origin:
            names.append(re.sub(r"\b(typing|collections\.abc|os)\.", "", repr(kind)))
        else:
            names.append(kind.__name__)
    return " | ".join(dict.fromkeys(names)).replace("'", '"')


def keywords() -> str:
    lines, written = [KEYWORDS_HEAD], {"TypedDict": set()}
    for verb in VERBS:
        names = {entry.name for entry in options_of(verb)}
        base = max((b for b in written if written[b] <= names), key=lambda b: len(written[b]))
        title = f"{verb.title()}Options"
        lines += [
            "",
            f"class {title}({base}, total=False):",
            f'    """The keywords of `{verb}`."""',
            "",
        ]
        own = [entry for entry in options_of(verb) if entry.name not in written[base]]
        for entry in own:
            hint = f"{python_type(entry.field.rebuild_annotation())} | None"
            lines.append(f"    {entry.name}: {hint}")
            docstring = '"""' + entry.sdk_help.replace("\\", "\\\\") + '"""'
            lines += textwrap.wrap(docstring, 100, initial_indent="    ", subsequent_indent="    ")
        if own:
            lines.append("")
        written[title] = names
    return formatted("\n".join(lines))


def formatted(source: str) -> str:
    """The source as `ruff format` leaves it, which wraps the longer annotations."""
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "keywords.py"]
    return subprocess.check_output(command, input=source, text=True, cwd=REPOSITORY)


def json_type(kind: Any) -> dict[str, Any] | None:
    """The schema of a type that a validator converts, if a config can hold that type."""
    if get_origin(kind) is tuple:
        items = [json_type(each) for each in input_types(get_args(kind)[0])]
        return {"type": "array", "items": {"anyOf": items}} if len(items) > 1 else None
    if kind in (str, int, float) or get_origin(kind) is Literal:
        return TypeAdapter(kind).json_schema()
    return None


def loosen(node: dict[str, Any], types: list[Any]) -> None:
    """Pydantic describes the type that a field stores. Add those that it converts."""
    stored = {each.get("type") for each in node.get("anyOf", [node])} - {"array"}
    looser = [each for each in map(json_type, types) if each and each["type"] not in stored]
    if looser:
        strict = {key: node.pop(key) for key in [*node] if key not in ("default", "title")}
        node["anyOf"] = [*strict.get("anyOf", [strict]), *looser]


def schema() -> dict[str, Any]:
    found = Spec.model_json_schema()
    for section, model in SECTIONS.items():
        names = {field.alias or name: name for name, field in model.model_fields.items()}
        for key, node in found["$defs"][model.__name__]["properties"].items():
            name = names[key]
            loosen(node, input_types(model.model_fields[name].rebuild_annotation()))
            if name in OPTIONS and OPTIONS[name].section == section:
                node["description"] = OPTIONS[name].sdk_help
    found["$defs"]["ModelSpec"]["properties"]["params"] |= {
        "properties": {name: {} for name in [*READERS, *ALIASES]},
        "additionalProperties": False,
    }
    found["properties"]["extends"] = TypeAdapter(str | list[str]).json_schema()
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | found | {"title": "gbdtlaunch"}


def table_row(entry: Entry) -> str:
    flag = "SDK only" if entry.option.sdk_only else f"`{f'{entry.flag} {entry.metavar}'.strip()}`"
    in_config = entry.section and not (entry.option.sdk_only or entry.name in FUNCTION_OPTIONS)
    key = f"`{entry.section}.{entry.key}`" if in_config else f"`{entry.name}`, not in a config"
    also = f" Also for {listed(entry.option.also)}." if entry.option.also else ""
    cells = [cell.replace("|", "\\|") for cell in (flag, key, entry.help + also)]
    return f"| {' | '.join(cells)} |"


def listed(commands: tuple[str, ...]) -> str:
    return ", ".join(f"`{command}`" for command in commands)


def manual() -> str:
    lines = [MANUAL_HEAD]
    for group in GROUPS:
        lines += [f"## {group.title}", "", f"For {listed(group.commands)}.", ""]
        lines += ["| Flag | Key | Meaning |", "|---|---|---|"]
        lines += [table_row(entry) for entry in OPTIONS.values() if entry.option.group == group]
        lines.append("")
    return "\n".join(lines)


FILES = {
    "gbdtlaunch/api/keywords.py": keywords,
    "docs/config.schema.json": lambda: json.dumps(schema(), indent=1) + "\n",
    "docs/options.md": manual,
}

if __name__ == "__main__":
    for path, render in FILES.items():
        (REPOSITORY / path).write_text(render())
