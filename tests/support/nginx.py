"""A throw-away nginx that serves HTTPS on loopback, in front of an application."""

import contextlib

from tests.support.programs import nginx
from tests.support.servers import Sandbox, free_port, is_listening

# As by default, the application sees neither the browser's Host header nor its scheme.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        location / {{ proxy_pass {upstream}; }}
    }}
}}
"""
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    " -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem"
)


@contextlib.contextmanager
def https_proxy(upstream):
    """Yields its origin. Its certificate is signed by nobody."""
    program, port = nginx(), free_port()
    with contextlib.closing(Sandbox("nginx")) as sandbox:
        sandbox.run(*CERTIFY.split())
        config = sandbox.write("nginx.conf", CONFIG.format(port=port, upstream=upstream))
        command = [program, "-e", "stderr", "-p", sandbox.path, "-c", config]
        sandbox.launch(*command, is_ready=lambda: is_listening(port))
        yield f"https://127.0.0.1:{port}"
