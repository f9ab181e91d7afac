"""`sspp-rig bench`: the figures in docs/performance.md, each beside its target."""
