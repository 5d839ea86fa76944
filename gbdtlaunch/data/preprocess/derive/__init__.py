"""Columns that `--derive` computes from the row.

    SQL --parsing--> Instructions --evaluator--> Values --deriver--> a batch's columns

The dialect and the results are those of polars' SQL. Only `parsing` and `planning` need more than
numpy and pyarrow, and an exported model ships neither.
"""
