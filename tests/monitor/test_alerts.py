"""When an alert begins and ends, on a board whose clock the test moves."""

import shlex

import pytest

from stream_nb.model.people.burst import burst_alert
from stream_nb.monitor.alerts import KEPT
from stream_nb.monitor.blame import Finding, Given, Share
from stream_nb.monitor.prometheus import exposition
from stream_nb.text import utc
from tests.support.monitor import NOW, Scene, worker_report

RISE = "The error rate rose from 1.0% to 50.0%."


def lasting(scene):
    return [alert for alert in scene.board.view().alerts if alert.ended is None]


def only_alert(scene):
    (alert,) = scene.board.view().alerts
    return alert


def flooded(*users, frozen=False):
    scene = Scene("a")
    scene.alert("error-drift", RISE)
    share, typical = Share(NOW, 90, 80), Given(NOW, None, "spam", "ham", "mail.labels", frozen)
    scene.board.watch.floods.kept[0].finding = Finding(share, dict.fromkeys(users, share), typical)
    scene.run(2)
    return scene


def test_a_killed_worker_is_an_alert_until_it_is_back():
    scene = Scene("a", "b")
    scene.workers.remove("b")
    scene.run(600)
    view = scene.board.view()
    assert (view.health()["healthy"], view.notices[0].time) == (True, NOW + 2)
    assert "Worker b has fallen silent" in view.health()["warnings"][0]
    assert b'stream_nb_lasting_alerts{alert="worker-lost"} 1.0' in exposition(view)
    scene.workers.append("b")
    scene.run(2)
    assert (only_alert(scene).ended, scene.board.view().notices) == (scene.now, [])
    assert only_alert(scene).message == "Worker b was silent, without having been stopped."


@pytest.mark.parametrize(
    ("steps", "lost"),
    [
        ("stop b", []),
        ("kill b, start c", []),
        ("start c, kill b", ["b"]),
        ("kill a, kill b, start a", ["b"]),
        ("kill a, kill b, start c", ["a"]),
        ("kill a, stop b, start c", ["a"]),
        ("stop b, kill a, start c", []),
    ],
)
def test_a_worker_that_was_stopped_or_replaced_is_not_lost(steps, lost):
    scene = Scene("a", "b")
    actions = {"stop": scene.stop, "kill": scene.workers.remove, "start": scene.workers.append}
    for action, worker in map(str.split, steps.split(", ")):
        actions[action](worker)
        scene.run(4)
    scene.run(30)
    assert [alert.message.split()[1] for alert in scene.board.view().alerts] == lost


def test_an_outage_is_not_held_against_the_workers_but_an_earlier_loss_stays():
    scene = Scene("a", "b")
    scene.workers.remove("b")
    scene.run(30)
    scene.board.trouble = "cannot reach Kafka"
    scene.now += 400
    scene.workers.clear()
    scene.run(10)
    view = scene.board.view()
    assert [worker.state for worker in view.workers] == ["unknown", "silent"]
    assert view.load.rate is None and "no worker has reported since" in view.problems[0]
    assert len(lasting(scene)) == 1
    scene.run(20)
    assert len(lasting(scene)) == 2


def test_a_kafka_that_hangs_makes_the_figures_old_and_then_is_a_problem():
    scene = Scene("a")
    scene.now += 15
    view = scene.board.view()
    assert (view.old_since, view.load.rate, view.lag, view.problems) == (NOW + 2, None, None, [])
    samples = [line for line in exposition(view).splitlines() if not line.startswith(b"#")]
    assert samples == [b"stream_nb_kafka_up 1.0", b"stream_nb_problems 0.0"]
    scene.now += 30
    assert scene.board.view().problems == ["Kafka has not answered for 45 s."]


def test_without_a_leader_the_counters_stay_and_the_ratios_go():
    scene = Scene("a")
    scene.score([("ham", "ham")])
    scene.stop("a")
    scene.run(30)
    text = exposition(scene.board.view())
    assert b"stream_nb_predictions_total 1.0" in text and b"stream_nb_accuracy_ratio" not in text


def test_workers_that_run_without_a_leader_are_a_problem():
    scene = Scene("a")
    scene.now += 30
    scene.board.take([worker_report("a", time=scene.now)])
    assert "No worker leads" in scene.board.view().problems[0]


def test_a_workers_fault_lasts_while_it_reports_it_whatever_the_cause():
    scene = Scene("a", "b")
    fault, began = "Kafka keeps failing this worker: check its advertised.listeners", scene.now
    scene.problems = [fault, "Snapshots fail, so the learn log grows: no room"]
    scene.alert("worker-failing", fault)
    scene.run(2)
    scene.alert("worker-failing", fault)
    scene.problems[0] = "Kafka keeps failing this worker: it hung up"
    scene.run(10)
    assert (only_alert(scene).message, only_alert(scene).ended) == (scene.problems[0], None)
    assert scene.board.view().notices == []  # The problem says the same.
    del scene.problems[0]
    scene.run(10)
    alert = only_alert(scene)
    assert (alert.time, alert.ended, alert.message) == (began, began + 14, "Kafka kept failing a worker.")


def test_reports_that_are_read_again_change_nothing():
    scene = Scene()
    reports = [worker_report(version=n, time=scene.now + n)._replace(offset=n) for n in range(3)]
    scene.board.take([*reports, *reports[:2]])
    assert scene.board.view().workers[0].model.version == 2


def test_dead_letters_are_a_warning_while_they_are_most_of_the_latest_input():
    scene = Scene("a")
    scene.score([("ham", "ham")] * 900)
    scene.refuse(3)
    assert lasting(scene) == []
    scene.refuse(7)
    scene.refuse(5)
    scene.run(60)
    assert "15 of 15 records (15 bad-json)" in scene.board.view().health()["warnings"][0]
    scene.score([("ham", "ham")] * 10)
    assert only_alert(scene).message == "Most of the input was refused: 15 of 15 records (15 bad-json)."
    assert scene.board.view().notices == []


@pytest.mark.parametrize("user", ["ann", "-x", "o'neil; rm `x`", "bob contradict the model, so"])
def test_a_hold_lasts_while_the_user_is_held_and_its_command_names_the_stage(user):
    scene = Scene("a")
    scene.held_users = [user]
    scene.alert("user-held", burst_alert(user, NOW))
    scene.run(2)
    alert = only_alert(scene)
    if " contradict " in user:  # Such a name cannot be told from the rest, so the stage's own words stand.
        assert (alert.message, alert.commands) == (burst_alert(user, NOW), [])
        return
    words = shlex.split(alert.commands[0])
    assert (words[-1], words[words.index("--name") + 1]) == (user, "mail")
    scene.held_users = []
    scene.run(4)
    assert (only_alert(scene).commands, lasting(scene)) == ([], [])


def test_a_flood_stays_first_whatever_follows_until_each_user_is_undone():
    scene = flooded("ann", "bob")
    scene.held_users = ["ann"]
    scene.alert("user-held", burst_alert("ann", NOW))
    for n in range(2 * KEPT):
        scene.alert("prediction-drift", f"Drift {n}")
        scene.alert("error-drift", "The error rate rose again.")
        scene.run(2)
    flood, latest = scene.board.view().notices
    assert "wrong labels from ann and bob" in flood.message and len(flood.commands) == 2
    assert latest.message == f"Drift {2 * KEPT - 1}"
    scene.alert("labels-undone", "The labels that ann gave since then were undone.")
    assert [command.split()[-1] for command in scene.board.view().notices[0].commands] == ["bob"]
    scene.alert("labels-undone", "The labels that bob gave since then were undone.")
    assert [alert.alert for alert in lasting(scene)] == ["user-held"]
    assert "labels-undone" not in scene.board.view().last_alerts


@pytest.mark.parametrize(("users", "cause"), [([None, "ann"], "in mail.labels"), ([], "a new kind of mail")])
def test_what_no_users_undo_would_mend_gets_a_rollback(users, cause):
    scene = flooded(*users)
    assert cause in only_alert(scene).message
    assert only_alert(scene).commands == [
        "stream-nb model rollback --since 2027-01-15T07:59:59.999Z --name mail --bootstrap-servers kafka:9092"
    ]


def test_a_frozen_model_has_nothing_to_undo_and_its_alert_ends_in_time():
    scene = flooded("ann", frozen=True)
    assert only_alert(scene).commands == []
    scene.now += 3600
    scene.run(2)
    assert lasting(scene) == [] and "Likely" not in only_alert(scene).message


def test_a_review_of_doubtful_mail_is_not_offered_a_rollback():
    scene = flooded(None)
    scene.board.watch.floods.kept[0].finding.is_review = True
    scene.run(2)
    [warning] = scene.board.view().health()["warnings"]
    assert "Likely cause: a review of doubtful mail" in warning
    assert "rollback" not in warning


def test_a_floods_counts_are_dated_from_the_first_label_that_they_count():
    scene = flooded("ann")
    scene.board.watch.floods.kept[0].finding.whole = Share(NOW - 600, 200, 90)
    scene.run(2)
    assert f"Since {utc(NOW)}, 80 of 90 labels from ann" in only_alert(scene).message
