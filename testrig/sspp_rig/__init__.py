"""The test rig. Its interface is the `sspp-rig` command; these modules are internal."""
