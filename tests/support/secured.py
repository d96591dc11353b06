"""One real broker with a listener for each kind of access, and Kafka's own authorizer."""

from contextlib import contextmanager
from types import SimpleNamespace

import trustme

from stream_nb.kafka.broker import HOST, free_port
from tests.support.brokers import own_broker

PASSWORD = "pä55 w0rd=s3cret"
SCRAM_PASSWORD = "scram-s3cret"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
PROTOCOLS = {
    "open": "PLAINTEXT",
    "tls": "SSL",
    "mutual": "SSL",
    "login": "SASL_SSL",
    "bare": "SASL_PLAINTEXT",
}


@contextmanager
def secured_broker(directory):
    """Anonymous clients, `root` and the client certificate may do anything; `stage` and `reader` what ACLs allow."""
    files = write_certificates(directory)
    ports = {name: free_port() for name in (*PROTOCOLS, "controller", "astray")}
    protocols = {**PROTOCOLS, "controller": "PLAINTEXT", "astray": "PLAINTEXT"}
    advertised = {**ports, "astray": free_port()}
    del advertised["controller"]
    properties = {
        "listeners": listeners(ports),
        "advertised.listeners": listeners(advertised),
        "controller.quorum.voters": f"1@{HOST}:{ports['controller']}",
        "listener.security.protocol.map": ",".join(f"{n.upper()}:{p}" for n, p in protocols.items()),
        "inter.broker.listener.name": "OPEN",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files.ca,
        "ssl.principal.mapping.rules": "RULE:^.+$/root/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": f'{PLAIN} user_root="{PASSWORD}";',
        "listener.name.login.scram-sha-256.sasl.jaas.config": SCRAM,
        "listener.name.login.scram-sha-512.sasl.jaas.config": SCRAM,
        "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.bare.scram-sha-256.sasl.jaas.config": SCRAM,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root",
    }
    users = [("SCRAM-SHA-256", "root"), ("SCRAM-SHA-512", "root")]
    users += [("SCRAM-SHA-256", "stage"), ("SCRAM-SHA-256", "reader")]
    scram = [f"--add-scram={kind}=[name={user},password={SCRAM_PASSWORD}]" for kind, user in users]
    with own_broker(directory / "broker", port=ports["open"], properties=properties, format_options=scram):
        yield SimpleNamespace(**vars(files), **{name: f"{HOST}:{port}" for name, port in ports.items()})


def listeners(ports):
    return ",".join(f"{name.upper()}://{HOST}:{port}" for name, port in ports.items())


def write_certificates(directory):
    from cryptography.hazmat.primitives import serialization as pem

    authority, stranger = trustme.CA(), trustme.CA()
    client = authority.issue_cert("client.example")

    def pkcs8(leaf, password=None):
        key = pem.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        lock = pem.BestAvailableEncryption(password.encode()) if password else pem.NoEncryption()
        return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)

    server = authority.issue_cert(HOST)
    contents = {
        "ca": authority.cert_pem.bytes(),
        "other_ca": stranger.cert_pem.bytes(),
        "server": pkcs8(server) + server.cert_chain_pems[0].bytes(),
        "cert": client.cert_chain_pems[0].bytes(),
        "key": pkcs8(client),
        "locked_key": pkcs8(client, PASSWORD),
        "other_client": stranger.issue_cert("client.example").private_key_and_cert_chain_pem.bytes(),
    }
    for name, content in contents.items():
        (directory / f"{name}.pem").write_bytes(content)
    return SimpleNamespace(**{name: directory / f"{name}.pem" for name in contents})
