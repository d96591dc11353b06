"""TLS, SASL and ACLs, against a real broker."""

import itertools
import json
import re
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest
from kafka import KafkaProducer
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka.errors import KafkaTimeoutError

from stream_nb import Subscription
from stream_nb.errors import BrokerError, SettingsError
from stream_nb.kafka.broker import HOST, free_port
from stream_nb.kafka.client.connection import Connection
from stream_nb.kafka.client.security import Security
from stream_nb.kafka.description import Description, publish_description, read_description
from stream_nb.kafka.provisioning import TopicPlan, provision
from stream_nb.kafka.topics import Topics, ensure_topics, require_topics
from tests.support.kafka import plain_admin, produce, read_json, read_topic, wait_for, worker
from tests.support.monitor import fetch, web_monitor
from tests.support.secured import PASSWORD, SCRAM_PASSWORD, secured_broker
from tests.support.serve import serving
from tests.support.shared import run_cli

MAIL = "Message-ID: <1@example.org>\nSubject: hello\n\nzebra\n"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


def login(broker, mechanism="SCRAM-SHA-256", user="root", password=SCRAM_PASSWORD):
    return Security(ca=broker.ca, sasl=mechanism, user=user, password=password)


def allow(broker, grants, user="stage"):
    """Gives a user each (resource type, prefix, operations)."""
    acls = [
        ACL(
            f"User:{user}",
            "*",
            ACLOperation[operation],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType[kind], prefix, ACLResourcePatternType.PREFIXED),
        )
        for kind, prefix, operations in grants
        for operation in operations.split()
    ]
    with plain_admin(Connection(broker.open)) as admin:
        assert not admin.create_acls(acls)["failed"]
    # Metadata is applied in order, so the ACLs hold once a later change shows.
    provision(Connection(broker.open), [TopicPlan(f"after-{time.time_ns()}", 1, {})], None)


ACCEPTED = {
    "tls": lambda b: (b.tls, Security(ca=b.ca)),
    "mutual tls": lambda b: (b.mutual, Security(ca=b.ca, cert=b.cert, key=b.key)),
    "plain": lambda b: (b.login, login(b, "PLAIN", password=PASSWORD)),
    "scram-256": lambda b: (b.login, login(b)),
    "scram-512": lambda b: (b.login, login(b, "SCRAM-SHA-512")),
    "scram without tls": lambda b: (
        b.bare,
        Security(sasl="SCRAM-SHA-256", user="root", password=SCRAM_PASSWORD),
    ),
}


@pytest.mark.parametrize("kind", ACCEPTED)
def test_the_right_credentials_can_create_topics(secured, name, kind):
    connection = Connection(*ACCEPTED[kind](secured))
    provision(connection, [TopicPlan(name, 3, {})], None)
    assert require_topics(connection, name) == {name: 3}


REFUSED = {
    "wrong scram password": (lambda b: (b.login, login(b, password="wrong")), "user name or the password"),
    "wrong plain password": (lambda b: (b.login, login(b, "PLAIN")), "user name or the password"),
    "unknown user": (lambda b: (b.login, login(b, user="nobody")), "user name or the password"),
    "no login": (lambda b: (b.login, Security(ca=b.ca)), "wants a login"),
    "other mechanism": (lambda b: (b.bare, Security(sasl="PLAIN", user="a", password="b")), "PLAIN"),
    "other authority": (lambda b: (b.tls, Security(ca=b.other_ca)), "certificate that is not trusted"),
    "system authorities": (lambda b: (b.tls, Security(tls=True)), "certificate that is not trusted"),
    "other host name": (lambda b: (b.tls.replace(HOST, "localhost"), Security(ca=b.ca)), "Hostname mismatch"),
    "no client certificate": (lambda b: (b.mutual, Security(ca=b.ca)), "client certificate"),
    "strange client": (lambda b: (b.mutual, Security(ca=b.ca, cert=b.other_client)), "client certificate"),
    "no tls": (lambda b: (b.tls, None), "may want TLS"),
    "tls on a plain port": (lambda b: (b.open, Security(ca=b.ca)), "may not use TLS"),
    "nothing listening": (lambda b: (f"{HOST}:{free_port()}", None), "cannot reach .* connection refused"),
    "wrong advertised address": (lambda b: (b.astray, None), "cannot reach .* advertised.listeners"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_each_refusal_names_its_cause_and_leaves_no_thread(secured, kind):
    arguments, cause = REFUSED[kind]
    before = set(threading.enumerate())
    with pytest.raises(BrokerError, match=cause):
        Connection(*arguments(secured)).consumer()
    assert set(threading.enumerate()) <= before


def test_the_plain_client_reports_a_wrong_password_as_a_time_out(secured):
    settings = login(secured, password="wrong").client_settings({})
    with pytest.raises(KafkaTimeoutError, match="Unable to bootstrap"):
        KafkaProducer(bootstrap_servers=secured.login, bootstrap_timeout_ms=1000, **settings)


def test_a_server_that_never_answers_is_unreachable():
    with socket.create_server((HOST, 0)) as silent, pytest.raises(BrokerError, match="no answer in time"):
        Connection(f"{HOST}:{silent.getsockname()[1]}", settings={"bootstrap_timeout_ms": 500}).check()


def test_one_live_address_among_the_bootstrap_servers_is_enough(secured, name):
    with socket.create_server((HOST, 0)) as silent:
        connection = Connection(f"{HOST}:{free_port()}, {HOST}:{silent.getsockname()[1]},{secured.open}")
        for _ in range(5):  # the plain client picks one at random
            assert provision(connection, [TopicPlan(name, 1, {})], None) == {name: 1}


def test_the_clients_own_tls_settings_still_apply(secured, name):
    address, security = secured.tls.replace(HOST, "localhost"), Security(ca=secured.ca)
    assert Connection(address, security, {"ssl_check_hostname": False}).check() == address
    with pytest.raises(BrokerError, match="unable to get certificate CRL"):
        Connection(secured.tls, security, {"ssl_crlfile": secured.ca}).check()
    with pytest.raises(SettingsError, match="use --kafka-ca"):
        Connection(address, security, {"ssl_cafile": secured.ca})


def test_send_takes_a_password_from_a_file_saved_on_windows(secured, name, tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    options = ["--bootstrap-servers", secured.login, "--name", name, "--kafka-ca", secured.ca]
    options += [
        "--kafka-sasl",
        "plain",
        "--kafka-user",
        "root",
        "--kafka-password-file",
        tmp_path / "password",
    ]
    done = run_cli("send", "-", *options, "--log-level", "debug", input=MAIL)
    assert [record.value for record in read_topic(secured.open, f"{name}.in")] == [MAIL.encode()]
    assert PASSWORD not in done.stderr
    assert "zebra" not in done.stderr


def test_send_unlocks_a_client_key_with_a_password_from_the_environment(secured, name):
    options = ["--bootstrap-servers", secured.mutual, "--name", name, "--kafka-ca", secured.ca]
    options += ["--kafka-cert", secured.cert, "--kafka-key", secured.locked_key]
    assert "needs its password" in run_cli("send", "-", *options, input=MAIL, expect=2).stderr
    run_cli("send", "-", *options, input=MAIL, env={"STREAM_NB_KAFKA_KEY_PASSWORD": PASSWORD})
    assert len(read_topic(secured.open, f"{name}.in")) == 1


def test_a_wrong_password_is_one_line_that_does_not_hold_it(secured):
    options = ["--bootstrap-servers", secured.login, "--kafka-ca", secured.ca]
    options += ["--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "root"]
    done = run_cli("label", "1", "spam", *options, env={"STREAM_NB_KAFKA_PASSWORD": "hunter2"}, expect=1)
    [line] = done.stderr.splitlines()
    assert "refused the user name or the password" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("security", "cause"),
    [
        (lambda b: Security(ca=b.key), "not a readable PEM certificate"),
        (lambda b: Security(cert=b.cert, key=b.other_client), "belong together"),
        (lambda b: Security(key=b.key), "needs --kafka-cert"),
        (lambda b: Security(sasl="PLAIN", user="root"), "STREAM_NB_KAFKA_PASSWORD"),
    ],
)
def test_unusable_credentials_are_refused_before_connecting(secured, security, cause):
    with pytest.raises(SettingsError, match=cause):
        Connection(secured.tls, security(secured))


def test_a_user_without_any_acl_is_told_so(secured, name):
    with pytest.raises(BrokerError, match=f"ACLs give this user no access to .*{name}.in"):
        ensure_topics(Connection(secured.login, login(secured, user="stage")), Topics(name))


def test_a_user_who_may_not_create_topics_is_told_what_to_create(secured, name):
    allow(secured, [("TOPIC", name, "READ WRITE")])
    with pytest.raises(BrokerError) as refusal:
        ensure_topics(Connection(secured.login, login(secured, user="stage")), Topics(name), 3, 1)
    commands = str(refusal.value).splitlines()[1:]
    assert [command.split("--topic ")[1].split()[0] for command in commands] == Topics(name).all
    assert "--partitions 3 --replication-factor 1 --config max.message.bytes=37748736" in commands[0]
    assert "--config retention.ms=-1" in commands[-1]


@pytest.mark.parametrize(
    ("topic", "settings", "remedy"),
    [
        ("learn", {"retention.ms": 1000}, "retention.ms=-1"),
        ("dead-letters", {}, "max.message.bytes=8388608"),
    ],
)
def test_an_unsafe_topic_that_may_not_be_altered_is_refused_with_the_remedy(
    secured, name, topic, settings, remedy
):
    provision(Connection(secured.open), [TopicPlan(f"{name}.{topic}", 1, settings)], None)
    allow(secured, [("TOPIC", name, "READ WRITE CREATE DESCRIBE_CONFIGS")])
    with pytest.raises(BrokerError, match=f"--alter --topic {name}.{topic} --add-config .*{remedy}"):
        ensure_topics(Connection(secured.login, login(secured, user="stage")), Topics(name))


def documented_acls(name):
    """The rows of the manual's table of ACLs for a worker."""
    manual = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text()
    rows = re.findall(r"^\| Worker \| (\w+) \| `([^`]+)` \| ([A-Za-z, ]+) \|", manual, re.MULTILINE)

    def constant(words):
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words).upper().replace(",", "")

    return [(constant(kind), prefix.replace("NAME", name), constant(rights)) for kind, prefix, rights in rows]


def test_the_documented_acls_are_enough_for_a_worker_over_scram_and_tls(secured, name, tmp_path, monkeypatch):
    allow(secured, documented_acls(name))
    monkeypatch.setenv("STREAM_NB_KAFKA_PASSWORD", SCRAM_PASSWORD)
    options = ["--bootstrap-servers", secured.login, "--kafka-ca", secured.ca, "--kafka-user", "stage"]
    options += ["--kafka-sasl", "SCRAM-SHA-256", "--log-level", "debug"]
    with worker(
        secured.open, name, tmp_path / "state", *options, "--route", "--snapshot-every", 1, "--keep", 0
    ) as process:
        numbers = itertools.count()

        def learn_one_more_and_see_a_trim():
            assert process.poll() is None
            produce(secured.open, f"{name}.in", [{"text": f"word{next(numbers)}", "label": "spam"}])
            return read_topic(secured.open, f"{name}.learn", 1)[0].offset > 0

        wait_for(learn_one_more_and_see_a_trim)
        assert read_json(secured.open, f"{name}.predictions", next(numbers))
        assert read_json(secured.open, f"{name}.label-results", 1)[0]["outcome"] == "learned"
    assert process.returncode == 0
    log = process.log.read_text()
    assert "Authoriz" not in log
    assert SCRAM_PASSWORD not in log


def test_the_documented_acls_are_enough_for_serve(secured, name, tmp_path, monkeypatch):
    writes = [("TOPIC", f"{name}.in"), ("TOPIC", f"{name}.labels"), ("TRANSACTIONAL_ID", f"{name}.")]
    allow(secured, [("TOPIC", f"{name}.", "READ DESCRIBE_CONFIGS"), *((*each, "WRITE") for each in writes)])
    monkeypatch.setenv("STREAM_NB_KAFKA_PASSWORD", SCRAM_PASSWORD)
    options = ["--bootstrap-servers", secured.bare, "--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "stage"]
    with (
        worker(secured.open, name, tmp_path / "state"),
        serving(tmp_path, "--name", name, *options) as server,
    ):
        assert server.tell(b"Subject: one\n\nwords", "spam").status == 0
        wait_for(lambda: "X-Stream-NB-Label" in server.verdict(b"Subject: two\n\nwords"))
        assert read_json(secured.open, f"{name}.predictions", 1)[0]["label"] == "spam"


def test_a_monitor_over_tls_does_what_its_acls_allow_and_names_the_rest(secured, name, tmp_path):
    options = ["--kafka-ca", secured.ca, "--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "reader"]
    allow(secured, [("TOPIC", f"{name}.", "READ DESCRIBE_CONFIGS")], "reader")
    with worker(secured.open, name, tmp_path / "state"):
        produce(secured.open, f"{name}.in", [MAIL.encode() + b"a long mail\n" * 400_000])
        read_json(secured.open, f"{name}.predictions", 1)
    with web_monitor(
        secured.login, name, *options, env={"STREAM_NB_KAFKA_PASSWORD": SCRAM_PASSWORD}
    ) as monitor:
        [row] = wait_for(lambda: json.loads(fetch(monitor.url + "api/history")[1])["rows"])
        assert row["subject"] == "hello"
        assert "zebra" in fetch(f"{monitor.url}api/message?key={row['key']}")[1]
        label = json.dumps({"id": row["id"], "digest": row["digest"], "label": "spam"}).encode()
        headers = {"Content_Type": "application/json", "Origin": monitor.url.rstrip("/")}
        status, refusal, _ = fetch(monitor.url + "api/label", label, **headers)
        assert status == 503
        assert "ACLs do not allow it (this user may write to no topic)" in refusal


@pytest.mark.parametrize("withheld", ["GROUP", "TRANSACTIONAL_ID"])
def test_a_worker_that_lacks_an_acl_ends_and_names_it(secured, name, tmp_path, withheld):
    allow(secured, [grant for grant in documented_acls(name) if grant[0] != withheld])
    options = ["--bootstrap-servers", secured.bare, "--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "stage"]
    env = {"STREAM_NB_KAFKA_PASSWORD": SCRAM_PASSWORD}
    said = run_cli(
        "run", "--state-dir", tmp_path, "--name", name, *options, env=env, expect=1, timeout=90
    ).stderr
    assert "ACLs do not allow" in said
    assert withheld.replace("_", "") in said.upper()


def test_a_worker_that_may_not_describe_its_stage_goes_on_with_one_warning(
    secured, name, tmp_path, monkeypatch
):
    others = [grant for grant in documented_acls(name) if grant[0] != "TOPIC"]
    allow(secured, [*others, *(("TOPIC", topic, "ALL") for topic in Topics(name).all)])
    monkeypatch.setenv("STREAM_NB_KAFKA_PASSWORD", SCRAM_PASSWORD)
    options = ["--bootstrap-servers", secured.bare, "--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "stage"]
    with worker(secured.open, name, tmp_path / "state", *options) as process:
        produce(secured.open, f"{name}.in", [MAIL.encode()])
        assert read_json(secured.open, f"{name}.predictions", 1)
    assert process.log.read_text().count(f"{name}.settings") == 1
    assert read_description(Connection(secured.open), name) is None


@pytest.mark.parametrize("rights", ["", "DESCRIBE", "WRITE"])
def test_a_description_that_may_not_be_read_is_done_without(secured, name, rights):
    publish_description(Connection(secured.open), Topics(name), Description())
    allow(secured, [("TOPIC", f"{name}.in", "WRITE"), ("TOPIC", f"{name}.settings", rights)])
    connection = Connection(secured.login, login(secured, user="stage"))
    assert read_description(connection, name) is None
    allow(secured, [("TOPIC", f"{name}.settings", "READ")])
    assert read_description(connection, name) == Description()


def test_a_program_can_give_its_own_ssl_context(secured, name):
    ensure_topics(Connection(secured.open), Topics(name), partitions=1)
    produce(secured.open, f"{name}.metrics", [{"type": "mine"}])
    setting = {"ssl_context": ssl.create_default_context(cafile=secured.ca)}
    options = {"bootstrap_servers": secured.tls, "name": name, "kafka_setting": setting}
    with Subscription("metrics", group="g", **options) as metrics:
        assert next(iter(metrics)) == {"type": "mine"}


def test_the_other_commands_need_no_more_acls_than_documented(secured, name, tmp_path):
    def as_stage(*arguments, **options):
        access = [
            "--bootstrap-servers",
            secured.bare,
            "--kafka-sasl",
            "SCRAM-SHA-256",
            "--kafka-user",
            "stage",
        ]
        env = {"STREAM_NB_KAFKA_PASSWORD": SCRAM_PASSWORD}
        return run_cli(*arguments, "--name", name, *access, env=env, **options)

    with worker(secured.open, name, tmp_path / "state"):
        writes = [("TOPIC", f"{name}.{topic}", "WRITE") for topic in ("in", "labels")]
        allow(secured, [*writes, ("TOPIC", f"{name}.label-results", "READ")])
        as_stage("send", "-", input=MAIL)
        assert "learned" in as_stage("label", "1@example.org", "spam", "--wait", "--timeout", "2m").stdout
        allow(secured, [("TOPIC", f"{name}.", "READ"), ("GROUP", name, "DESCRIBE")])
        assert "Predictions:" in as_stage("status", expect=None).stdout
        as_stage("model", "export", tmp_path / "model")
    assert (tmp_path / "model").stat().st_size
