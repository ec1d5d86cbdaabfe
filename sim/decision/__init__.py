"""Many runs: the search for the cheapest fleet that holds, and fits to measured runs."""
