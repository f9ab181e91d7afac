"""Gives the same generated and damaged messages to both implementations, and compares them.

A **script** is the life of one module. The generator plays its peers: it looks into the reference
to learn the keys and clocks, so that it can aim at each limit and put a right tag on anything. The
Rust is then given the same octets, times and random values. After every step the two must have
accepted the same payloads with the same deadlines, opened or closed the same sessions, and sent the
same octets. `choices` lists what is left out because the document leaves it open.

To replay a script: `python -m sspp_rig.crosscheck.differential SEED`.
"""

from .compare import Disagreement, Report, run

__all__ = ["Disagreement", "Report", "run"]
