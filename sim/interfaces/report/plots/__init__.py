"""Plots. They share one style, and each title states its finding."""
