import http.cookiejar
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

import pgqueue
from pgqueue.web import serve

PROGRAM = """
import signal, sys, pgqueue.web
signal.signal(signal.SIGINT, signal.default_int_handler)
pgqueue.web.serve(pgqueue.Client(sys.argv[1]), port=0)
"""


def status(opener, url, **headers):
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_it_serves_on_loopback_behind_the_token_that_it_prints(sqlite):
    sqlite.client().migrate()
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    visitor = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    command = [sys.executable, "-c", PROGRAM, sqlite.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            root, token = address.split("?token=")
            assert root.startswith("http://127.0.0.1:")
            for refused in [root, f"{root}?token=", f"{root}?token=%C3%A9", address[:-1]]:
                assert status(visitor, refused) == 403
            assert status(visitor, root, Authorization=f"Bearer {token}") == 200
            with visitor.open(address) as response:
                assert response.url == root
            assert status(visitor, f"{root}jobs") == 200
            with visitor.open(f"{root}jobs?state=dead&token={token}") as response:
                assert response.url == f"{root}jobs?state=dead"
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_a_port_in_use_is_a_clear_error(sqlite):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(pgqueue.Error, match="choose another port"),
    ):
        serve(sqlite.client(), port=taken.getsockname()[1])
    with pytest.raises(pgqueue.Error, match="there is no port"):
        serve(sqlite.client(), port=70000)
