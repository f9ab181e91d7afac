"""Measures each mode on each line, and prints a table for each speed."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict

from tabulate import tabulate

from ..cable import UARTS
from ..files import prepare, write_rows
from .cost import MODES, Cost, measure
from .published import SCHEMES

_HEADINGS = ("sites", "", "bytes", "delay ms", "key bytes", "renewal s", "sign µs", "verify µs", "")
_FORMATS = ("", "", ".0f", ".0f", "", ".1f", ".0f", ".0f", "")
_LEGEND = """\
bytes, delay   One broadcast on the line, and what it adds to a bare cable's time
key bytes      What the keys add to one handshake with every site
renewal        From a revocation until every other site has new keys, on an idle line
sign, verify   This machine's time to make a whole message, and to check it"""


def _costs(protocol: str, suite: str, baud: int, sites: int, uart: str) -> Iterator[Cost]:
    measured = [measure(mode, protocol, suite, baud, sites, uart) for mode in MODES]
    yield from (cost for cost, _ in measured)
    yield from (scheme.cost(*measured[0]) for scheme in SCHEMES)


def _cells(cost: Cost) -> list[object]:
    notes = {None: "computed", False: "over the default max_delay_ms", True: ""}
    figures = (cost.bytes, cost.delay_ms, cost.key_bytes, cost.renewal_s, cost.sign_us)
    return [cost.sites, cost.scheme, *figures, cost.verify_us, notes[cost.is_allowed]]


def run(arguments: argparse.Namespace) -> None:
    if arguments.out:
        prepare(arguments.out)
    protocol, suite, uart, every_cost = arguments.protocol, arguments.suite, arguments.uart, []
    for baud in arguments.baud:
        costs = [
            cost for sites in arguments.sites for cost in _costs(protocol, suite, baud, sites, uart)
        ]
        print(f"{protocol} in suite {suite} at {baud} baud, with {UARTS[uart]}:\n")
        print(tabulate(map(_cells, costs), _HEADINGS, floatfmt=_FORMATS), end="\n\n", flush=True)
        every_cost += costs
    print(_LEGEND)
    if arguments.out:
        path = arguments.out / "broadcast.csv"
        write_rows(path, [{**asdict(cost), "uart": uart} for cost in every_cost])
        print(f"Wrote {path}")
