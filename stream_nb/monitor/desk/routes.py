"""The routes behind the desk."""

from typing import Annotated

import msgspec
from flask import Blueprint, Response

from stream_nb.model.classes import as_label
from stream_nb.model.people.names import user_name
from stream_nb.model.people.rules import rule_sender
from stream_nb.monitor.answers import Turnstile, arguments, json_answer, json_body, raw_body
from stream_nb.monitor.board import Board
from stream_nb.monitor.desk.desk import Desk, NotFound
from stream_nb.monitor.desk.labelling import Changed
from stream_nb.monitor.history.entries import LAST_KEY, message_code
from stream_nb.monitor.history.search import Query
from stream_nb.records.outputs import ResultRecord
from stream_nb.stage.learn_log import Release, SetRule, Undo

# Requests that wait for Kafka. The server's other threads stay free for the views and the health route.
MOST_WRITING = 4
MOST_READING = 6

_Number = Annotated[int, msgspec.Meta(ge=0, le=LAST_KEY)]


class _Place(msgspec.Struct):
    """Where a page of a list starts."""

    before: _Number = LAST_KEY
    after: _Number | None = None
    start: _Number = 0


class _Key(msgspec.Struct):
    key: _Number


class _Name(msgspec.Struct):
    name: str = ""


class _Feedback(msgspec.Struct):
    id: str
    digest: str
    label: str | None
    seen: str | None = None
    """The stamp of the labels that the person saw. Without it the label is given whatever they are."""


class _Lesson(msgspec.Struct):
    seen: str
    label: str | None = None


class _Rule(msgspec.Struct):
    sender: str
    label: str | None
    user: str | None = None


class _User(msgspec.Struct):
    user: str


class _Undo(_User):
    since: Annotated[float, msgspec.Meta(ge=0)]


def desk_routes(desk: Desk, board: Board) -> Blueprint:
    routes = Blueprint("desk", __name__, url_prefix="/api")
    writing, reading = Turnstile(MOST_WRITING), Turnstile(MOST_READING)
    routes.register_error_handler(Changed, lambda error: json_answer({"error": str(error)}, 409))
    routes.register_error_handler(NotFound, lambda error: json_answer({"error": str(error)}, 404))

    def outcome(result: ResultRecord, message: int | None) -> Response:
        board.take_result(result)
        about = {"id": result.id, "digest": result.digest, "label": result.label}
        labels = {} if message is None else desk.labels_json(desk.labelling.of([message])[message])
        return json_answer({**about, "outcome": result.outcome, "reason": result.reason or None, **labels})

    @routes.get("/history")
    def history() -> Response:
        return json_answer(desk.find(arguments(Query), arguments(_Place).before))

    @routes.get("/queue")
    def queue() -> Response:
        return json_answer(desk.queue(arguments(_Place).after))

    @routes.get("/prediction")
    def prediction() -> Response:
        return json_answer(desk.row(arguments(_Key).key))

    @routes.get("/message")
    def message() -> Response:
        with reading:
            return json_answer(desk.message(arguments(_Key).key))

    @routes.post("/label")
    def label() -> Response:
        asked = json_body(_Feedback, "label")
        with writing:
            result = desk.labelling.give(asked.id, asked.digest, asked.label, asked.seen)
        return outcome(result, None if asked.seen is None else message_code(asked.id, asked.digest))

    @routes.post("/classify")
    def classify() -> Response:
        with writing:
            return json_answer(desk.classify(raw_body()))

    @routes.post("/teach")
    def teach() -> Response:
        asked = arguments(_Lesson)
        with writing:
            return outcome(*desk.teach(raw_body(), asked.label, asked.seen))

    @routes.get("/users")
    def users() -> Response:
        with reading:
            return json_answer(desk.users.listing(arguments(_Name).name, arguments(_Place).start))

    @routes.get("/user")
    def user() -> Response:
        with reading:
            return json_answer(desk.users.one(arguments(_Name).name, arguments(_Place).start))

    @routes.post("/rule")
    def rule() -> Response:
        asked = json_body(_Rule, "rule")
        label = None if asked.label is None else as_label(asked.label)
        order = SetRule(
            rule_sender(asked.sender), label, None if asked.user is None else user_name(asked.user)
        )
        with writing:
            return json_answer({"old_rule": desk.users.order(order).old_rule})

    @routes.post("/undo")
    def undo() -> Response:
        asked = json_body(_Undo, "order")
        with writing:
            withdrawal = desk.users.order(Undo(user_name(asked.user), asked.since)).withdrawal
        assert withdrawal is not None
        return json_answer({**msgspec.structs.asdict(withdrawal), "labels": len(withdrawal.labels)})

    @routes.post("/release")
    def release() -> Response:
        asked = json_body(_User, "order")
        with writing:
            released = desk.users.order(Release(user_name(asked.user))).released
        assert released is not None
        return json_answer({**msgspec.structs.asdict(released), "labels": len(released.labels)})

    return routes
