"""Recorded traffic: one reader for each format, and the replay that makes requests of their
rows.
"""
