"""Loopback servers that fail on request, for real clients to call."""

import asyncio
import inspect
import json
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler

import pytest

from airflow_blocked.classify import classify

NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="session")
def now():
    return NOW


@pytest.fixture(scope="session")
def judge():
    """Make a call that must fail, and classify its error."""

    def judge(call, *args, **kwargs):
        try:
            result = call(*args, **kwargs)
            if inspect.iscoroutine(result):
                asyncio.run(result)
        except Exception as error:
            return classify(error, now=NOW)
        pytest.fail("The call raised nothing.")

    return judge


@contextmanager
def serving(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        server.port = server.server_address[1]
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Http(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, body = self.server.script
        if self.path == "/redirect":
            status, headers = 303, {"Location": "/"}
        if status == "hang":
            self.rfile.read()  # Until the client gives up.
        elif status == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            payload = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            defaults = {"Content-Type": "application/json", "Content-Length": len(payload)}
            for name, value in (defaults | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def reply():
    """``reply(status, headers, body)`` sets the next answers and gives the URL. Also "hang" and "reset"."""
    with serving(Http) as server:

        def reply(status, headers=None, body=None):
            server.script = status, headers or {}, {"error": {"message": "no"}} if body is None else body
            return f"http://127.0.0.1:{server.port}"

        yield reply


@pytest.fixture(scope="session")
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture(scope="session")
def stalled_port():
    """A listener whose queue is full, so that connecting to it times out."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, ExitStack() as clients:
        with suppress(TimeoutError):
            while True:
                clients.enter_context(socket.create_connection(listener.getsockname(), timeout=0.1))
        yield listener.getsockname()[1]


@pytest.fixture(scope="session")
def untrusted_url(tmp_path_factory):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=self-signed")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, NOW, NOW + timedelta(days=1))
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    with serving(Http, tls) as server:
        yield f"https://127.0.0.1:{server.port}"


class Postgres(socketserver.StreamRequestHandler):
    """Enough of the wire protocol to fail a login or a statement."""

    def handle(self):
        at_login, sqlstate, message = self.server.script
        severity = "FATAL" if at_login else "ERROR"
        error = f"S{severity}\0V{severity}\0C{sqlstate}\0M{message}\0\0".encode()
        self.read()
        if at_login:
            self.send(b"E", error)
            return
        self.send(b"R", bytes(4))
        for setting in (b"client_encoding\0UTF8\0", b"DateStyle\0ISO\0", b"server_version\x0016.0\0"):
            self.send(b"S", setting)
        self.send(b"Z", b"I")
        while (kind := self.rfile.read(1)) not in (b"", b"X") and sqlstate:
            self.read()
            if kind in (b"Q", b"S"):
                self.send(b"E", error)
                self.send(b"Z", b"I")

    def read(self):
        return self.rfile.read(int.from_bytes(self.rfile.read(4), "big") - 4)

    def send(self, kind, body):
        self.wfile.write(kind + (len(body) + 4).to_bytes(4, "big") + body)


@pytest.fixture(scope="session")
def postgres():
    """``postgres(sqlstate, message, at_login)`` sets the next error and gives the port. None hangs up."""
    with serving(Postgres) as server:

        def postgres(sqlstate, message="no", at_login=False):
            server.script = at_login, sqlstate, message
            return server.port

        yield postgres
