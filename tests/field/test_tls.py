"""A proxy that ends TLS may send larger records than PostgreSQL itself does."""

import select
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from pgqueue import Client
from pgqueue.drivers import Mode
from tests.support.nginx import CERTIFY
from tests.support.proxy import READY_FOR_QUERY
from tests.support.servers import with_port

MARK = b"large reply"


def relay(listener, context, target):
    """Serves one client. The reply to a marked request goes in records of the full 16 kB."""
    plain, _ = listener.accept()
    plain.recv(8)  # its request for TLS
    plain.sendall(b"S")
    with context.wrap_socket(plain, True) as client, socket.create_connection(target) as server:
        while True:
            if server in select.select([client, server], [], [])[0]:
                if not (answer := server.recv(2**16)):
                    return
                client.sendall(answer)
                continue
            if not (request := client.recv(2**16)):
                return
            server.sendall(request)
            reply = b""
            while MARK in request and reply[-6:-1] != READY_FOR_QUERY:
                reply += server.recv(2**16)
            client.sendall(reply)


def test_a_reply_in_full_records_does_not_stall(postgres, tmp_path):
    """With psycopg 3.3.2 and before, the end of such a reply stays in OpenSSL's buffer."""
    subprocess.run(CERTIFY.split(), cwd=tmp_path, check=True, capture_output=True)
    context, target = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), urlsplit(postgres.url)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(30)
        thread.submit(relay, listener, context, (target.hostname, target.port))
        url = with_port(postgres.url, listener.getsockname()[1])
        options = "sslmode=require&channel_binding=disable&gssencmode=disable"
        client = Client(f"{url}?{options}", timeout=20)
        with client, client.driver.session(Mode.READ) as session:
            rows = session.execute(
                f"SELECT repeat('x', 10000) FROM generate_series(1, 3) -- {MARK.decode()}"
            )
    assert rows == [("x" * 10000,)] * 3
