"""The two functions that the image's server calls."""

import json
import logging
import zoneinfo
from pathlib import Path
from typing import Any

import xgboost

from ...common.errors import Refused
from ...data.preprocess.encoder import unseen_notices
from ..predicting.predictor import Predictor
from ..predicting.row_formats import respelled
from . import checks, payloads

MODEL_FILE = "xgboost-model"
ZONES_FOLDER = "code/zoneinfo"  # for an image that has no database of time zones

_log = logging.getLogger("gbdtlaunch")
_STATUS_OF_A_TYPE = {"Content-Type": 415, "Accept": 406}


def model_fn(model_dir: str) -> Predictor:
    """Load and check the model. An error fails the health check, so a bad model never serves."""
    zoneinfo.reset_tzpath([*zoneinfo.TZPATH, str(Path(model_dir, ZONES_FOLDER).resolve())])
    path = Path(model_dir, MODEL_FILE)
    predictor = Predictor(xgboost.Booster(model_file=bytearray(path.read_bytes())), str(path))
    checks.verify(predictor, Path(model_dir, checks.CHECKS_FILE).read_bytes(), str(path))
    return predictor


def transform_fn(
    predictor: Predictor, body: bytes | str, content_type: str | None, accept: str | None
) -> Any:
    try:
        kind = payloads.negotiate(accept)
        request = payloads.read(body, content_type, predictor.about.encoding)
        return payloads.write(answer(predictor, request), kind, request), kind.name
    except Refused as error:
        return _error_response(error)


def answer(predictor: Predictor, request: payloads.Request) -> Any:
    """An Arrow batch of predictions. A model in MLflow's format answers with this too."""
    columns = respelled(predictor.about.encoding, request.rows, request.delimiter)
    encoded = predictor.encode(request.rows, request.absent_is_missing, columns)
    request.notices += unseen_notices(predictor.about.encoding, encoded.unseen)
    for notice in request.notices:
        _log.warning("%s", notice)
    return predictor.answers(predictor.scores(encoded.matrix, encoded.offsets))


def _error_response(error: Refused) -> Any:
    """Build a 4xx response. The server would turn an exception into a 500 with no cause."""
    from sagemaker_containers.beta.framework import worker  # only the image has it

    is_of_type = isinstance(error, payloads.UnsupportedType)
    status = _STATUS_OF_A_TYPE[error.place] if is_of_type else 400
    body = json.dumps({"error": error.to_dict()})
    return worker.Response(body, status=status, mimetype=payloads.JSON)
