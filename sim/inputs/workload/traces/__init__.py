"""Recorded traffic: readers that turn trace files into rows, and the replay of those rows.

`formats.py` lists the formats and reads a file with the right `Reader`. `replay.py` then turns the
rows into timed requests.
"""
