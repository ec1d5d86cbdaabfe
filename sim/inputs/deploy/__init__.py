"""From the files of a running deployment to a scenario, and from a scenario to a launch command."""
