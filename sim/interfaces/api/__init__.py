"""The Python API of the commands whose results display themselves in a notebook.

Each function here calls its command in `commands`, and returns that command's result with the
methods of `Displayable` added. Those methods need `report`, which itself imports `commands`, so
they live in this package above both.
"""
