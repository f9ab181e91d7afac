"""`sspp-rig conformance`: the reference against a module under test. See docs/conformance.md."""
