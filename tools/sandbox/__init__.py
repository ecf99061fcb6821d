"""Where `run_command` runs: the `Sandbox` Protocol, a worker's use of one, and the built-in one on bubblewrap."""
