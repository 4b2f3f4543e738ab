"""What stands beside a cluster: a forward proxy and an OIDC issuer, both on loopback."""

import base64
import json
import socket
import ssl
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import parse_qsl

PROXY_LOGIN = b"me:hunter2"


@contextmanager
def serving(handler, key_pair=None, **state):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        if key_pair:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*key_pair)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        vars(server).update(state, daemon_threads=True, requests=[], port=server.server_address[1])
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


class Tunnel(StreamRequestHandler):
    """Speaks CONNECT and SOCKS5. Whatever host is asked for, it dials `server.upstream`, a port."""

    def handle(self):
        socks = self.rfile.peek(1).startswith(b"\x05")
        if host := self._socks() if socks else self._connect():
            self.server.requests.append(host)
            with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
                Thread(target=_copy, args=(upstream, self.request), daemon=True).start()
                _copy(self.request, upstream)

    def _connect(self):
        lines = list(iter(lambda: self.rfile.readline().strip(), b""))
        if not any(line.endswith(b"Basic " + base64.b64encode(PROXY_LOGIN)) for line in lines):
            self.wfile.write(b"HTTP/1.1 407 Who Are You\r\nContent-Length: 0\r\n\r\n")
            return None
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return lines[0].split()[1].decode().rpartition(":")[0]

    def _socks(self):
        def counted(skip):
            return self.rfile.read(self.rfile.read(skip + 1)[-1])

        counted(1)
        self.wfile.write(b"\x05\x02")
        if counted(1) + b":" + counted(0) != PROXY_LOGIN:
            self.wfile.write(b"\x01\x01")
            return None
        self.wfile.write(b"\x01\x00")
        host, _ = counted(4), self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host.decode()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


class Issuer(BaseHTTPRequestHandler):
    """Gives `server.id_token` for `refresh-N`, which is good once and is followed by N + 1."""

    def do_GET(self):
        self._reply(200, token_endpoint=f"https://127.0.0.1:{self.server.port}/token")

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        spent = self.server.requests
        if (
            form.get("client_secret") != "hunter2"
            or form["refresh_token"] != f"refresh-{len(spent)}"
        ):
            self._reply(400, error="invalid_grant")
            return
        spent.append(form["refresh_token"])
        id_token = self.server.id_token
        self._reply(200, access_token="a", id_token=id_token, refresh_token=f"refresh-{len(spent)}")

    def _reply(self, status, **body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
