"""An exported model, as AWS's XGBoost image serves it.

    request --payloads--> rows --formats--> Predictor --payloads--> response

`archive` builds the export. The other modules are shipped in it, so they may import only what the
predictor does, and must run on Python 3.10.
"""
