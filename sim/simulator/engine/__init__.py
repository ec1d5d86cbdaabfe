"""The simulated service: clients, routing, replicas and their schedulers, on a SimPy clock."""
