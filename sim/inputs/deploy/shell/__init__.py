"""Reading a shell script as bash does, without running any of it."""
