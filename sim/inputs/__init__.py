"""What the user gives: files, scenarios, traffic, and the files of a deployment."""
