"""`sspp-rig compare`: the suites' latency beside that of other designs, in one run."""
