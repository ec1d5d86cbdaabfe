"""The plots, drawn with matplotlib. They share one style, and each title states a finding."""
