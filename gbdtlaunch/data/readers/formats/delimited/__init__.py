"""CSV and other delimited text.

`dialect` and `header` read the start of a file, and `footnotes` its end. `text` decodes a range,
`records` finds its rows, and `cells` cuts columns from them. `grammar` tells which columns are
plain numbers without parsing them.
"""
