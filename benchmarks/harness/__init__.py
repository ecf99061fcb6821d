"""What the benchmarks share: the workload, the servers, a fleet of workers and the tables."""
