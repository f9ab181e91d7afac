"""A name server on loopback, for a test's own network. Every name is 127.0.0.1.

It prints a line once it listens and another at the first query, and then answers nothing until it
has read a line.
"""

import socket

_TYPE_A_CLASS_IN = b"\0\1\0\1"

with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("127.0.0.1", 53))
    print("listening", flush=True)
    server.recv(1, socket.MSG_PEEK)
    input("asked\n")
    while True:
        query, client = server.recvfrom(512)
        count = int(query.endswith(_TYPE_A_CLASS_IN))
        header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, count, 0, 0, 0, 0])
        record = b"\xc0\x0c" + _TYPE_A_CLASS_IN + bytes([0, 0, 0, 0, 0, 4, 127, 0, 0, 1])
        server.sendto(header + query[12:] + record * count, client)
