"""The summary in the terminal. The report has the rest."""

import textwrap

from tabulate import tabulate

from ..results import Results
from .headline import headlines
from .sections import sections

_WIDTH = 100


def print_summary(results: Results) -> None:
    for device in results.study.devices:
        found = list(sections(results, device.name))
        polling = [section for section in found if section.test == "polling"]
        # A short sweep shows all; a long one, each device's main table.
        for section in (
            found if len(device.bauds) * len(device.schedules) < 5 else polling[:1] or found
        ):
            table = section.table
            print(f"\n{device.name}: {section.title}")
            print(tabulate(table.rows, table.headers, disable_numparse=True, stralign="right"))
    for headline in headlines(results):
        print(f"\n{textwrap.fill(headline, _WIDTH, break_on_hyphens=False)}")
