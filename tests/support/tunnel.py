"""Proxies that tunnel to one port on loopback, whatever host they are asked for."""

import contextlib
import select
import socket
import socketserver

from support.servers import serving


@contextlib.contextmanager
def tunnel_to(port, scheme="http"):
    """Gives the URL of an HTTP or SOCKS proxy, and every byte that its clients send."""
    sent = bytearray()

    class Tunnel(socketserver.StreamRequestHandler):
        def greet(self):
            if scheme == "http":
                while (line := self.rfile.readline()).strip():
                    sent.extend(line)
                return b"HTTP/1.1 200 OK\r\n\r\n"
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            sent.extend(self.rfile.read(self.rfile.read(5)[4] + 2))
            return b"\x05\x00\x00\x01" + bytes(6)

        def handle(self):
            greeting = self.greet()
            with (
                socket.create_connection(("127.0.0.1", port)) as engine,
                contextlib.suppress(ConnectionError),
            ):
                self.wfile.write(greeting)
                other = {self.request: engine, engine: self.request}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    sent.extend(b"" if source is engine else data)
                    other[source].sendall(data)

    with serving(Tunnel) as origin:
        yield origin.replace("http", scheme), sent
