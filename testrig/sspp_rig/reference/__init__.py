"""A second implementation of docs/protocol.md, written from that page alone and for reading.

It is for tests, not for service: Python cannot wipe keys. It never releases a frame early, and has
no medium access for a shared line.

| Section of the document           | File                                              |
|-----------------------------------|---------------------------------------------------|
| Modules                           | settings                                          |
| Link layer                        | link, decoder                                     |
| Header                            | header, message                                   |
| Control messages                  | control, bodies                                   |
| Sessions                          | handshake, peer, session, keys, clock, limits     |
| Data messages, and Queue time     | data, module, numbering                           |
| Broadcast                         | group, proof, module                              |
| Transparent mode                  | stream, runner                                    |
| The compact suites                | keys, compact, packing, module                    |
| References and differences        | delta, difference, tables, module                 |
| Fragments                         | fragments, decoder, handshake, module             |
| Management                        | management, changes, server                       |
| Alarms                            | alarms, handshake, peer, module                   |
| Two masters                       | two_masters, management                           |

`checks` has every reason to refuse a message, but for a proof, a REQ or an alarm report's tag, and
`outcomes` their names.
`scada`, `iec101`, `framer` and `runner` put a module between two serial ports.
"""

from .module import Module, NoSessionError
from .outcomes import Accepted, Handled, Outcome, Reason, RefusalError, Refused
from .settings import GroupKind, Line, PayloadProtocol, Settings, Suite, char_ns_at

__all__ = [
    "Accepted",
    "GroupKind",
    "Handled",
    "Line",
    "Module",
    "NoSessionError",
    "Outcome",
    "PayloadProtocol",
    "Reason",
    "RefusalError",
    "Refused",
    "Settings",
    "Suite",
    "char_ns_at",
]
