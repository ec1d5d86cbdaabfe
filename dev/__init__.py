"""Programs for people who work on kvworth. They are not part of the wheel."""
