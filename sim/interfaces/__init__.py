"""How an answer reaches the user: the Python API, the terminal, reports and the explorer."""
