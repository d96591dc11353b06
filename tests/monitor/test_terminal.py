import io
import re
import subprocess

import pytest
from rich.cells import cell_len
from rich.console import Console

from stream_nb.monitor import panels, wording
from stream_nb.monitor.board import Board
from stream_nb.monitor.terminal import Screen
from tests.support.monitor import TOPICS, Scene, busy_board, metrics, prediction, queues, worker_report

HOSTILE = "[red]\x1b]0;x\x07"


def drawn(view, width=100, height=40):
    console = Console(file=io.StringIO(), width=width, height=height, color_system=None)
    console.print(Screen(view))
    return console.file.getvalue()


def test_the_view_shows_the_figures_the_matrix_the_worker_and_the_alert():
    lines = [" ".join(line.split()) for line in drawn(busy_board().view()).splitlines()]
    assert "25 12 5 30 32.0% 20.0% 80.0" in lines
    for part in [
        "errors 25.0% recent",
        "ham 3 1 75.0%",
        "a running 7 abc",
        "error-drift",
        "2 bad-json",
        "m1",
    ]:
        assert any(part in line for line in lines), part


def test_a_stage_without_records_says_that_no_worker_runs():
    assert "No worker is running." in drawn(Board(TOPICS).view())


@pytest.mark.parametrize(("width", "height"), [(80, 24), (60, 30), (200, 50)])
def test_many_classes_and_predictions_fit_the_terminal(width, height):
    board = busy_board([f"mailing list number {n}" for n in range(100)])
    lines = drawn(board.view(), width, height).splitlines()
    assert len(lines) <= height
    assert max(map(cell_len, lines)) <= width
    assert "dead letters" in lines[-1]


def test_escape_codes_and_markup_from_the_topics_stay_text():
    board = busy_board([HOSTILE, "ham"])
    alert = metrics("alert", alert=HOSTILE, message=HOSTILE)
    board.take([prediction(9), alert, worker_report(HOSTILE, checksum=HOSTILE, problems=[HOSTILE])])
    view = board.view()
    view.recent[0].subject = view.recent[0].sender = view.recent[0].given = HOSTILE
    for text in drawn(view, width=200), wording.line(view):
        assert "\x1b" not in text
        assert r"[red]\x1b]0;x\x07" in text


def test_classes_that_begin_alike_are_listed_whole():
    scene = Scene("a")
    scene.score(queues()[1])
    assert re.search(r"technical-software +technical-other +12", drawn(scene.board.view(), 80, 24))


def test_an_outage_marks_the_figures_and_leaves_a_gap_and_a_rollback_a_line():
    scene = Scene("a")
    scene.score([("ham", "spam"), ("ham", "ham")] * 10)
    scene.run(40)
    scene.board.trouble = "cannot reach Kafka"
    scene.now += 45
    away = drawn(scene.board.view())
    assert "out of date: as of" in away
    assert re.search(r"20 +- +- +- ", away) and "unknown" in away
    assert "-/s, lag -," in wording.line(scene.board.view())
    scene.run(20)
    scene.alert("model-replaced", "The model was replaced.")
    scene.run(20)
    back = drawn(scene.board.view())
    assert re.search(r" 0% █+ {5,}█+┊█+", back)
    assert "healthy" in back and "cannot reach" not in back


def test_a_lost_worker_is_a_warning():
    scene = Scene("a", "b")
    scene.workers.remove("b")
    scene.run(30)
    assert re.search(r"● warning.*\n.*Worker b has fallen silent", drawn(scene.board.view()))
    assert wording.line(scene.board.view()).endswith("warning: worker-lost")


def test_a_command_that_is_wider_than_the_terminal_can_still_be_pasted():
    lines = panels.command("printf '%s|' 'ann lee' --since 2026-01-01T00:00:00Z '$HOME'", 30).plain
    assert max(map(len, lines.splitlines())) <= 30
    printed = subprocess.run(["sh", "-c", lines], capture_output=True, text=True).stdout
    assert printed == "ann lee|--since|2026-01-01T00:00:00Z|$HOME|"
