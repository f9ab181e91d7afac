"""Prints every case. Add new ones at the end: a test pins those that the file already has."""

import json

from . import (
    alarm_cases,
    data_cases,
    delta_cases,
    escape_cases,
    fragment_cases,
    proof_cases,
    protocol_cases,
    queue_cases,
    refusal_cases,
    session_cases,
    standby_cases,
)

MODULES = (
    session_cases,
    data_cases,
    escape_cases,
    refusal_cases,
    proof_cases,
    queue_cases,
    fragment_cases,
    protocol_cases,
    delta_cases,
    standby_cases,
    alarm_cases,
)
cases = [conversation.as_json() for module in MODULES for conversation in module.cases()]
print(json.dumps({"wire_version": 1, "cases": cases}, indent="\t"))
