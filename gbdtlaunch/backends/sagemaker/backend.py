"""The parts of the SageMaker backend."""

from ..base import Backend
from .monitoring.reader import SageMakerReader
from .scheduler import SageMakerScheduler
from .training.planner import SageMakerPlanner

BACKEND = Backend(SageMakerScheduler, SageMakerPlanner, SageMakerReader)
