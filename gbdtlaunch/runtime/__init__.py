"""What runs on each instance: `python -m gbdtlaunch.runtime JOB_FILE RANK`.

This package is shipped alone into other images. It imports only itself, the standard
library, numpy, scipy, pyarrow and xgboost, and runs on Python 3.10.
"""
