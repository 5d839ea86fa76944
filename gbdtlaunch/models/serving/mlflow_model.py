"""A model in MLflow's format: a folder with an MLmodel file, source code and no pickle.

The format is a few documented text files, so writing it does not need MLflow.
"""

import json
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xgboost
import yaml

from ...common.bundle import Bundle
from ...data.preprocess.schema import Column
from ..predicting.predictor import Predictor
from . import archive, handler, payloads, pyfunc

MLMODEL = "MLmodel"

_REQUIREMENTS = "requirements.txt"
_ENVIRONMENTS = {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}
_PINNED = ("numpy", "pandas", "pyarrow", "scipy")
_TYPES = {
    "string": "string",
    "float": "float",
    "double": "double",
    "int64": "long",
    "bool": "boolean",
}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")  # unchanged by a trip through a float


def model_folder(path: Path, predictor: Predictor) -> Bundle:
    """The files of the folder, for the model file at `path`."""
    # One process may load the models of two releases, so each version of the code has its own name.
    package = f"gbdtlaunch_serving_{Bundle.of_imports(pyfunc.__name__).digest()}"
    code = Bundle.of_imports(pyfunc.__name__, renamed=package).within("code")
    about, python = predictor.about, platform.python_version()
    requirements = ["mlflow-skinny>=3", f"xgboost=={xgboost.__version__}"]
    requirements += [f"{name}=={version(name)}" for name in _PINNED]
    metadata: dict[str, Any] = {"gbdtlaunch_run": about.run, "gbdtlaunch_dataset": about.dataset}
    if about.encoding.steps:
        metadata["apply_steps_first"] = about.encoding.steps.names
    documents = {
        MLMODEL: {
            "flavors": {
                "python_function": {
                    "loader_module": f"{package}.{pyfunc.__name__.partition('.')[2]}",
                    "code": "code",
                    "env": _ENVIRONMENTS,
                    "python_version": python,
                }
            },
            "signature": _signature(predictor),
            "metadata": metadata,
        },
        _ENVIRONMENTS["conda"]: {
            "name": "gbdtlaunch-model",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
        _ENVIRONMENTS["virtualenv"]: {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": [f"-r {_REQUIREMENTS}"],
        },
    }
    return (
        code
        | archive.data_files(archive.model_content(path, predictor), predictor)
        | {name: yaml.safe_dump(each, sort_keys=False).encode() for name, each in documents.items()}
        | {_REQUIREMENTS: "".join(f"{line}\n" for line in requirements).encode()}
    )


def _signature(predictor: Predictor) -> dict[str, str]:
    inputs = [(column.name, _input_type(column)) for column in predictor.about.encoding.required]
    answers = handler.answer(predictor, payloads.Request([]))
    outputs = [(field.name, _TYPES[str(field.type)]) for field in answers.schema]
    return {
        side: json.dumps([{"name": name, "type": kind, "required": True} for name, kind in columns])
        for side, columns in {"inputs": inputs, "outputs": outputs}.items()
    }


def _input_type(column: Column) -> str:
    """MLflow converts a column to its declared type before the model sees it.

    `double` would refuse "$1,200" and 64-bit integers, and `boolean` would turn "no" into true, so
    such columns are `any`, and our encoder checks them. Text must be `string`, or MLflow would read
    007 in a CSV as 7, and so must numbers with decimal commas, or it would read 1.500 as 1.5.
    """
    are_integers = column.categories and all(map(_SMALL_INTEGER.fullmatch, column.categories))
    is_text = column.is_id or (column.kind == "text" and not are_integers)
    return "string" if is_text or column.decimal == "," else "any"
