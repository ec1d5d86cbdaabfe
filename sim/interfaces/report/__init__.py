"""How results are presented: as terminal text, plots, an HTML report and files in a folder."""
