"""The explorer: the local web page that `kvworth serve` opens, and its server.

`app.py` has the HTTP endpoints, and `page/` has the HTML and JavaScript. A simulation runs in a
separate process (`job.py`), which streams its results to the page as events (`questions.py`).
"""
