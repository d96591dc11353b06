"""nginx on loopback, which serves a monitor over TLS under a path, as docs/review.md has it."""

import re
import socket
import ssl
import subprocess
from contextlib import contextmanager

import trustme

from tests.support.kafka import wait_for
from tests.support.programs import require_program
from tests.support.shared import ROOT

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        {location}
    }}
}}
"""


@contextmanager
def tls_proxy(monitor_url, directory):
    """Gives the monitor's address through the proxy, and an SSL context that trusts it."""
    nginx = require_program("nginx", "/usr/sbin/nginx")
    directory.mkdir()
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    authority.configure_trust(trust)
    documented = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "review.md").read_text(), re.S)[1]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    location = documented.replace("http://127.0.0.1:8080/", monitor_url)
    (directory / "nginx.conf").write_text(CONFIGURATION.format(port=port, location=location))
    with subprocess.Popen([nginx, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(lambda: process.poll() is not None or (directory / "nginx.pid").exists(), "nginx")
            assert process.poll() is None, "nginx did not start"
            yield f"https://127.0.0.1:{port}/stream-nb/", trust
        finally:
            process.terminate()
