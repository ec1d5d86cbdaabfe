"""Follow a shell script as bash would, to find the commands it runs, without running any of them.

A script can depend on things outside its text, and two terms describe that:

- An *unknown* is a piece of a word whose text cannot be worked out, such as `$HOME` or `$(nproc)`.
  It stays in the word as a marker. See `variables.py`.
- A *doubt* is a sentence for the user that says why a command or a variable may differ in a real
  run, such as "an `if` depends on something outside it".

Start reading at `script.py`.
"""
