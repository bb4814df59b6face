"""An HTTP proxy that tunnels to one port on loopback."""

import contextlib
import select
import socket
import socketserver
import threading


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

    class Proxy(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Proxy(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}", sent
        finally:
            proxy.shutdown()
