"""`sspp-rig broadcast`: what each way to authenticate a broadcast costs a line."""
