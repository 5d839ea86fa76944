"""Relay connections to a port on loopback, and cut each after some bytes: `relay.py PORT BYTES`.

It is a process, since the driver holds the interpreter's lock while it connects.
"""

import socket
import sys
import threading
from contextlib import suppress


def relay(source, target, left):
    with suppress(OSError):
        while left > 0 and (data := source.recv(min(left, 2**16))):
            target.sendall(data)
            left -= len(data)
        target.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    port, size = map(int, sys.argv[1:])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            threading.Thread(target=relay, args=(client, server, 2**30)).start()
            threading.Thread(target=relay, args=(server, client, size)).start()
