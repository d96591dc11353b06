"""Finds out why Kafka cannot be used. kafka-python's clients report every cause as a time-out."""

import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.metadata import MetadataRequest

STEP_SECONDS = 4.0  # for one broker's connection, handshakes and first answer

_UNREACHABLE = {
    "DNS Resolution": "the host name is unknown",
    "ECONNREFUSED": "connection refused (is it running?)",
    "UNREACH": "no route to the host",
    "EADDRNOTAVAIL": "no route to the host",
    "timed out": "no answer",
}
_OPTIONS = {"SSL": "TLS (--kafka-tls)", "SASL": "a login (--kafka-sasl)"}


def diagnose(settings: Mapping[str, Any]) -> str | None:
    """What stops a client with these settings, or None if a broker answers at its advertised address."""
    client = KafkaNetClient(**settings)
    try:
        nodes = client.cluster.bootstrap_brokers()
        if problem := _first_problem(client, nodes, settings):
            return problem
        if problem := _first_problem(client, client.cluster.brokers(), settings):
            return f"{problem}; the cluster gave that address, so check its advertised.listeners"
        return None
    finally:
        client.close()


def _first_problem(client: Any, nodes: list[Any], settings: Mapping[str, Any]) -> str | None:
    """Asks all nodes at once. One that answers is enough; else a refusal tells more than silence."""
    request = {"topics": [], "allow_auto_topic_creation": False, "min_version": 1}
    asked = [(node, client.send(node.node_id, MetadataRequest(**request))) for node in nodes]
    deadline = time.monotonic() + STEP_SECONDS
    while time.monotonic() < deadline and not all(answer.is_done for _, answer in asked):
        client.poll(timeout_ms=50)
        for _, answer in asked:
            if answer.succeeded():
                client.cluster.update_metadata(answer.value)
                return None
    problems = [_explain(f"{node.host}:{node.port}", answer.exception, settings) for node, answer in asked]
    return min(problems, key=lambda problem: problem.startswith("cannot reach"), default=None)


def _explain(address: str, error: BaseException | None, settings: Mapping[str, Any]) -> str:
    kafka = f"Kafka at {address}"
    for cause in _causes(error):
        if isinstance(cause, errors.SaslAuthenticationFailedError):
            return f"{kafka} refused the user name or the password"
        if isinstance(cause, errors.UnsupportedSaslMechanismError):
            return f"{kafka} does not offer the SASL mechanism {settings['sasl_mechanism']}"
        if isinstance(cause, errors.IllegalSaslStateError):
            return f"{kafka} does not use SASL on that port"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"the certificate of {kafka} is not trusted ({cause.verify_message}); check --kafka-ca"
        if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
            return f"{kafka} refused the client certificate, or wants one; check --kafka-cert"
    if error is None or isinstance(error, errors.KafkaTimeoutError):
        return f"cannot reach {kafka}: no answer within {STEP_SECONDS:.0f} s"
    if unreachable := next((why for sign, why in _UNREACHABLE.items() if sign in str(error)), None):
        return f"cannot reach {kafka}: {unreachable}"
    if "Handshake failed" in str(error):
        return f"{kafka} did not complete a TLS handshake: that port may not use TLS"
    lacking = [layer for layer in ("SSL", "SASL") if layer not in settings["security_protocol"]]
    wanted = [_OPTIONS[layer] for layer in lacking]
    if "SSL" not in lacking:
        wanted.append("a client certificate (--kafka-cert)")
    return f"{kafka} hung up: it may want {' or '.join(wanted)}, or be starting or stopping"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """kafka-python wraps an error either by raising in its handler or by passing it as the argument."""
    while error is not None:
        yield error
        wrapped = [argument for argument in error.args if isinstance(argument, BaseException)]
        error = wrapped[0] if wrapped else error.__context__
