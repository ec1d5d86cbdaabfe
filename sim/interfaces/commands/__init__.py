"""What each command computes, with its result as JSON. Nothing here prints, plots or writes.

The scenario's "own fleet" is the replicas and tiers as the user wrote them. To "size" a fleet is to
search for the cheapest one that meets the SLO instead. A result "at load" is measured on the own
fleet, under the scenario's traffic.
"""
