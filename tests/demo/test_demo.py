"""`stream-nb demo`, on a broker of its own and without one."""

import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from stream_nb.demo.generated import generated_mail
from tests.support.kafka import wait_for
from tests.support.monitor import fetch, in_terminal, running
from tests.support.programs import require_program
from tests.support.shared import corpus_index, run_cli

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds the broker through /proc")


@pytest.fixture
def scratch(tmp_path):
    """The demo's temporary folder, which must be empty afterwards, with no process left in it."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    yield folder
    assert not processes_in(folder)
    assert list(folder.iterdir()) == []


@pytest.fixture
def bare(tmp_path, scratch):
    """The environment of a machine with no Java, no npm and nothing in its cache."""
    empty = str(tmp_path / "empty")
    return dict.fromkeys(["PATH", "JAVA_HOME", "XDG_CACHE_HOME", "HOME"], empty) | {"TMPDIR": str(scratch)}


def processes_in(folder):
    """The processes that work in this folder or below it, as the demo's broker does."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(link.parent.name)
    return found


def error_rates(output):
    return [float(rate) for rate in re.findall(r"to [\d,]+ +\d+ +([\d.]+)%", output)]


def test_the_corpus_runs_through_kafka_to_a_summary_in_which_errors_fall(scratch):
    require_program("java")
    corpus_index("shuffled")
    output = run_cli("demo", "--limit", 1600, env={"TMPDIR": str(scratch)}).stdout
    assert "Apache Kafka and one worker run" in output
    assert "SpamAssassin" in output
    assert "1,600 predictions" in output
    assert "Dead letters: none" in output
    assert error_rates(output)[-1] < min(3, max(error_rates(output)))


@needs_proc
def test_ctrl_c_in_a_terminal_ends_the_live_view_and_the_broker(tmp_path, scratch):
    require_program("java")
    for n, message in enumerate(generated_mail(30)):
        (tmp_path / message.label).mkdir(exist_ok=True)
        (tmp_path / message.label / f"{n}.eml").write_bytes(message.content)
    folders = [f"{label}={tmp_path / label}" for label in ("ham", "spam")]
    with in_terminal("demo", *folders, env={"TMPDIR": str(scratch)}) as demo:
        wait_for(lambda: "All 30 are sent" in demo.drawn() and "27 learned" in demo.drawn())
        assert "example.com" in demo.drawn()
        assert fetch(re.search(r"http://\S+/", demo.drawn())[0] + "health")[0] == 200
        assert processes_in(scratch)
        demo.send_signal(signal.SIGINT)
        wait_for(lambda: "30 predictions" in demo.drawn())
        demo.send_signal(signal.SIGINT)
        assert demo.wait(90) == 0


@needs_proc
def test_sigterm_while_the_broker_starts_leaves_nothing_behind(tmp_path, scratch):
    require_program("java")
    (tmp_path / "one.eml").write_text("Subject: hello\n\nhello\n")
    with running("demo", tmp_path / "one.eml", env={"TMPDIR": str(scratch)}) as demo:
        wait_for(lambda: processes_in(scratch))
        demo.terminate()
        assert demo.wait(90) == 0


def test_without_broker_or_corpus_it_says_why_and_learns_generated_mail_in_one_process(bare):
    output = run_cli("demo", "--limit", 1600, env=bare).stdout
    assert re.search(r"No Kafka, .* one process: .*Java", output)
    assert re.search(r"No corpus, .* generated: .*npm", output)
    assert "1,600 predictions" in output
    assert error_rates(output)[-1] < error_rates(output)[0]


def test_a_table_is_streamed_and_its_bad_row_is_named(tmp_path, bare):
    rows = [f"{n % 2 * 10 + n % 3},{'large' if n % 2 else 'small'}" for n in range(100)]
    (tmp_path / "sizes.csv").write_text("\n".join(["size,kind", *rows, "1,2,3", ""]))
    done = run_cli("demo", tmp_path / "sizes.csv", "--target", "kind", env=bare)
    assert "100 predictions" in done.stdout
    assert re.search(r"large .* size 10", done.stdout)
    assert error_rates(done.stdout)[-1] == 0
    assert re.search("1 could not be read.*line 102", done.stdout)
    assert (
        "Starting Kafka" not in run_cli("demo", tmp_path / "sizes.csv", "--target", "typo", expect=2).stderr
    )


def test_mail_without_labels_is_said_to_teach_nothing(tmp_path, bare):
    (tmp_path / "one.eml").write_text("Subject: \x1b[2Jhello\n\nhello\n")
    output = run_cli("demo", tmp_path / "one.eml", env=bare).stdout
    assert "nothing was learned" in output
    assert r"\x1b[2Jhello" in output
