"""From runs to what to rent: candidates, bills, the verdict and its sensitivity.

Typed values, and no English.
"""
