"""The code that runs on training instances: `python -m gbdtlaunch.runtime JOB_FILE RANK`.

Script mode ships this whole folder, and no other, into AWS's XGBoost image under another name.
Everything in it must therefore:

- run on Python 3.10 and XGBoost 3.0.5, which the oldest supported image has;
- import only the standard library, numpy, scipy, pyarrow and xgboost;
- import its own modules by relative names, and nothing else of gbdtlaunch.

tests/runtime/test_shipped_code.py checks the imports and the Python version.
"""
