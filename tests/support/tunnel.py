"""An HTTP proxy that tunnels to one port on loopback."""

import contextlib
import select
import socket
import socketserver

from support.servers import serving


@contextlib.contextmanager
def tunnel_to(port):
    """Gives the proxy's URL, and every byte that its clients send."""
    sent = bytearray()

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            while (line := self.rfile.readline()).strip():
                sent.extend(line)
            with (
                socket.create_connection(("127.0.0.1", port)) as engine,
                contextlib.suppress(ConnectionError),
            ):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: engine, engine: self.request}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    sent.extend(b"" if source is engine else data)
                    other[source].sendall(data)

    with serving(Tunnel) as origin:
        yield origin, sent
