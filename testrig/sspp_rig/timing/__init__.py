"""`sspp-rig timing`: the daemon's own delay for each frame, at its worst."""
