"""Terminal text, plots, HTML and result folders."""
