"""Learn what a table's columns hold, and turn them into numbers.

    splits --scan--> profiles --fit--> Schema --encode--> features

`schema`, `cells`, `ids` and `encoder` apply a fitted schema. Exported models ship them, so they
need only numpy and pyarrow.
"""
