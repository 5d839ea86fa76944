"""Learn what a table's columns hold, and turn them into numbers.

    splits --scan--> profiles --fit--> Schema --encode--> features

`schema`, `values`, `ids`, `decoder` and `encoder` apply a fitted schema. They keep no state, and
need only numpy and pyarrow.
"""
