"""A virtual machine with a real kernel, for what pseudo-terminals cannot show."""
