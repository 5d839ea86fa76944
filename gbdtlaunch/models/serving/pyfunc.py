"""The loader that MLflow calls to open an exported model. It answers as an endpoint does."""

from typing import Any

from ...common.errors import Refused
from ..predicting.predictor import Predictor
from .handler import answer, model_fn
from .payloads import Request


class FrameModel:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, frame: Any, params: Any = None) -> Any:
        """Score a DataFrame of raw rows. MLflow converts every input to one, by the signature."""
        from mlflow.exceptions import MlflowException

        try:
            answers = answer(self._predictor, Request(frame.to_dict("records")))
        except Refused as error:  # MLflow's server hides the message of any other exception
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return answers.to_pandas().set_axis(frame.index)


def _load_pyfunc(folder: str) -> FrameModel:
    return FrameModel(model_fn(folder))
