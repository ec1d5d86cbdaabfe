"""The settings of a scenario as frozen, validated objects (specs), and the code that loads them."""
