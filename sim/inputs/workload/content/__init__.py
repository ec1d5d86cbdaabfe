"""What sessions say: one generator for each kind of workload."""
