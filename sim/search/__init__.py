"""The one test of whether a set-up meets the SLO, the one bracketing search, and what is found with
them.
"""
