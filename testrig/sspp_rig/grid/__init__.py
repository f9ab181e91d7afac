"""`sspp-rig grid`: a feeder's power flow in the loop with the line."""
