"""The search for the cheapest fleet, and the decision. It returns typed values, and no English."""
