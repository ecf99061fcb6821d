"""The AG-UI protocol: a run's input as jobs and decisions, and a job's events as the protocol's."""
