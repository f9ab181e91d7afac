"""The command line of `sspp-rig conformance`."""

import argparse
from pathlib import Path


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to write conformance.html and junit.xml",
    )
    add("--quick", action="store_true", help="test each suite and role in fewer protocols")
    add("--ssppd", metavar="PATH", help="the daemon to test (default: the rig's own)")
    add = parser.add_argument_group("a module on two serial ports, in place of ssppd").add_argument
    add("--config", type=Path, metavar="FILE", help="its settings and key, as an ssppd.toml")
    add("--plaintext-port", metavar="PATH", help="the port that is wired to its plaintext port")
    add("--ciphertext-port", metavar="PATH", help="the port that is wired to its line port")
    add(
        "--restart-command",
        metavar="COMMAND",
        help="a shell command that restarts it within 120 s (default: skip cases that need that)",
    )
