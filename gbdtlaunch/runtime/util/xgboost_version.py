"""The major and minor version of the XGBoost that this process runs."""

import xgboost

XGBOOST_VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
