"""The remote-execution library: `exec_and_wait`, and its local, SSH and E2B back ends. It knows nothing of jobs."""
