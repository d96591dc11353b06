import json

import pytest

from stream_nb.classifier.message import Message
from stream_nb.errors import InputError
from stream_nb.model.limits import MAX_USER_LENGTH
from stream_nb.records.in_layout import encode_in_layout
from stream_nb.records.inputs import MAX_USERS, decode_input, decode_label
from stream_nb.records.layout import Layout
from stream_nb.records.sending import encode_label
from stream_nb.records.wire import Incoming

MAIL = b"Subject: hello\n\nzebra\n"


def incoming(value, headers=()):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    return Incoming("in", 0, 0, 0, None, value, headers)


@pytest.mark.parametrize("content", [MAIL, {"size": 2, "user": "a feature"}])
@pytest.mark.parametrize("layout", [Layout(), Layout(user="to"), Layout(features="."), Layout(id="key")])
def test_a_messages_users_arrive_each_once(content, layout):
    record = incoming(*encode_in_layout(Message(content, users=("ann", "bö", "Ann ")), layout))
    read = decode_input(record, layout)
    assert (read.users, read.user, read.content) == (("ann", "bö"), None, content)


@pytest.mark.parametrize("message", [None, Message(MAIL, users=("bob", "cy")), Message({"size": 2})])
def test_a_label_is_its_own_users_and_not_the_messages(message):
    assert decode_label(incoming(*encode_label("7", "spam", message=message, user="ann"))).user == "ann"
    assert decode_label(incoming(*encode_label("7", "spam", message=message))).users == ()


@pytest.mark.parametrize(
    ("layout", "record", "users", "content"),
    [
        (Layout(), {"text": "hi", "user": "ann"}, ("ann",), {"text": "hi"}),
        (Layout(), {"text": "hi", "user": ["ann", 7, ""]}, ("ann", "7"), {"text": "hi"}),
        (Layout(), {"text": "hi", "user": {"name": "ann"}}, (), {"text": "hi"}),
        (Layout(), {"features": {"user": "ann"}}, (), {"user": "ann"}),
        (Layout(features="."), {"user": "ann", "x": 1}, (), {"user": "ann", "x": 1}),
        (Layout(features=".", user="user"), {"user": "ann", "x": 1}, ("ann",), {"x": 1}),
        (Layout(text=("body",)), {"body": "hi", "user": "ann"}, (), {"text": "hi"}),
        (Layout(user="to.name"), {"mail": "A: b", "user": "x", "to": {"name": "ann"}}, ("ann",), b"A: b"),
    ],
)
def test_the_field_is_a_user_only_in_the_standard_shapes_or_when_named(layout, record, users, content):
    read = decode_input(incoming(record), layout)
    assert (read.error, read.users, read.content) == (None, users, content)


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (incoming({"text": "hi", "to": {"name": "ann"}}), "bad-record"),
        (incoming({"text": "hi", "to": list(range(MAX_USERS + 1))}), "limit"),
        (incoming(MAIL, [("stream-nb-user", b"a" * (MAX_USER_LENGTH + 1))]), "limit"),
        (incoming(MAIL, [("stream-nb-user", b"\xff")]), "bad-record"),
    ],
)
def test_bad_users_refuse_a_record_unless_users_are_ignored(record, code):
    assert decode_input(record, Layout(user="to")).error.code == code
    ignored = decode_input(record, Layout(user="to"), with_users=False)
    assert (ignored.error, ignored.users, ignored.users_ignored) == (None, (), True)


def test_feedback_for_several_users_is_refused():
    read = decode_label(incoming({"id": "7", "label": "spam", "user": ["ann", "bob"]}))
    assert (read.error.code, read.id, read.user) == ("bad-label", "7", None)


def test_a_feature_that_the_stage_would_take_for_the_user_is_not_sent():
    with pytest.raises(InputError, match="--user-field to"):
        encode_in_layout(Message({"to": "ann", "x": 1}), Layout(features=".", user="to"))
