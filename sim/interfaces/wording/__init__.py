"""Every sentence of an answer. This package puts findings into words, and simulates nothing.

An answer has a headline (`headline.py`), the reasons below it (`reasons.py`), and warnings
(`warnings.py`).
"""
