"""What each command computes, with its result as JSON. Nothing here prints, plots or writes."""
