"""Finds out why Kafka cannot be used. kafka-python's clients report every cause as a time-out."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.metadata import MetadataRequest

ANSWER_SECONDS = 4.0  # for a broker's connection, handshakes and first answer

_UNREACHABLE = {
    "DNS Resolution": "the host name is unknown",
    "ECONNREFUSED": "connection refused (is it running?)",
    "UNREACH": "no route to the host",
    "EADDRNOTAVAIL": "no route to the host",
    "timed out": "no answer",
}
_WRONG_LOGIN = "refused the user name or the password"
_WRONG_CERTIFICATE = "refused the client certificate, or wants one; check --kafka-cert"


def diagnose(settings: Mapping[str, Any]) -> str | None:
    """What stops a client with these settings, or None if a broker answers at its advertised address."""
    with closing(KafkaNetClient(**settings)) as client:
        if problem := _ask(client, client.cluster.bootstrap_brokers(), settings):
            return problem
        if problem := _ask(client, client.cluster.brokers(), settings):
            return f"{problem}; the cluster gave that address, so check its advertised.listeners"
    return None


def _ask(client: Any, nodes: list[Any], settings: Mapping[str, Any]) -> str | None:
    """Asks all nodes at once. One that answers is enough; else a refusal tells more than silence."""
    answers = [client.send(node.node_id, MetadataRequest(topics=[], min_version=1)) for node in nodes]
    if metadata := _first_success(client, answers):
        client.cluster.update_metadata(metadata)
        return None
    failures = [(node, answer.exception) for node, answer in zip(nodes, answers, strict=True)]
    if not failures:
        return "Kafka has no broker running"
    node, error = min(failures, key=lambda failure: _why_unreachable(failure[1]) is not None)
    address = f"{node.host}:{node.port}"
    if why := _why_unreachable(error):
        return f"cannot reach Kafka at {address}: {why}"
    return f"Kafka at {address} {_refusal(error, settings) or _why_hung_up(address, settings)}"


def _first_success(client: Any, answers: list[Any]) -> Any:
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline and not all(answer.is_done for answer in answers):
        client.poll(timeout_ms=50)
        for answer in answers:
            if answer.succeeded():
                return answer.value
    return None


def _why_unreachable(error: BaseException | None) -> str | None:
    if error is None or isinstance(error, errors.KafkaTimeoutError):
        return f"no answer within {ANSWER_SECONDS:.0f} s"
    return next((why for sign, why in _UNREACHABLE.items() if sign in str(error)), None)


def _refusal(error: BaseException | None, settings: Mapping[str, Any]) -> str | None:
    for cause in _causes(error):
        if isinstance(cause, errors.SaslAuthenticationFailedError):
            return _WRONG_LOGIN
        if isinstance(cause, errors.UnsupportedSaslMechanismError):
            return f"does not offer the SASL mechanism {settings['sasl_mechanism']}"
        if isinstance(cause, errors.IllegalSaslStateError):
            return "does not use SASL on that port"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that is not trusted ({cause.verify_message}); check --kafka-ca"
        if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
            return _WRONG_CERTIFICATE
    if "Handshake failed" in str(error):
        return "did not complete a TLS handshake: that port may not use TLS"
    return None


def _why_hung_up(address: str, settings: Mapping[str, Any]) -> str:
    """The client drops a broker's last words if the hang-up comes with them.

    A broker tells its versions after TLS and before a login, which shows where it stopped.
    """
    protocol = settings["security_protocol"]
    anonymous = {
        **settings,
        "bootstrap_servers": address,
        "security_protocol": protocol.removeprefix("SASL_"),
    }
    greeted = False
    with closing(KafkaNetClient(**anonymous)) as client, suppress(errors.KafkaError):
        greeted = client.await_ready(client.cluster.bootstrap_brokers()[0].node_id, ANSWER_SECONDS * 1000)
    if greeted and protocol.startswith("SASL"):
        return f"{_WRONG_LOGIN}, or else the mechanism {settings['sasl_mechanism']}"
    if greeted:
        return "wants a login (--kafka-sasl), or that is a controller's port"
    if protocol.endswith("SSL"):
        return _WRONG_CERTIFICATE
    return "hung up: it may want TLS (--kafka-tls), or be stopping, or not be Kafka"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """kafka-python wraps an error either by raising in its handler or by passing it as the argument."""
    while error is not None:
        yield error
        wrapped = [argument for argument in error.args if isinstance(argument, BaseException)]
        error = wrapped[0] if wrapped else error.__context__
