"""The Prometheus rules and the text that they read, checked by promtool."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from stream_nb.errors import InputError
from stream_nb.monitor.prometheus import exposition
from tests.support.monitor import Scene, busy_board
from tests.support.programs import require_program

RULES = Path(__file__).parents[2] / "deploy" / "alerts.yml"
HEALTHY = {
    'up{job="stream-nb"}': "1x60",
    "stream_nb_kafka_up": "1x60",
    'stream_nb_workers{state="running"}': "2x60",
    "stream_nb_problems": "0x60",
    "stream_nb_held_users": "0x60",
    "stream_nb_lag_records": "90000-1000x60",
    'stream_nb_worker_latency_seconds{percentile="p99",worker="a"}': "0.1x60",
    "stream_nb_predictions_total": "0+1000x60",
    'stream_nb_dead_letters_total{reason="bad-json"}': "0+1x60",
    'stream_nb_label_outcomes_total{outcome="learned"}': "0+100x60",
    'stream_nb_label_outcomes_total{outcome="unmatched"}': "0+1x60",
    'stream_nb_corrections_per_thousand{window="recent"}': "4x60",
    'stream_nb_last_alert_timestamp_seconds{alert="error-drift"}': "60x60",
}
NO_WORKER = {'stream_nb_workers{state="running"}': "0x60", "stream_nb_problems": "1x60"}
FAULTS = {
    None: {},
    "StreamNBMonitorDown": {'up{job="stream-nb"}': "0x60"},
    "StreamNBKafkaUnreachable": {**NO_WORKER, "stream_nb_kafka_up": "0x60"},
    "StreamNBNoWorker": NO_WORKER,
    "StreamNBWorkerLost": {'stream_nb_lasting_alerts{alert="worker-lost"}': "1x60"},
    "StreamNBUnhealthy": {"stream_nb_problems": "1x60"},
    "StreamNBFallingBehind": {"stream_nb_lag_records": "0+1000x60"},
    "StreamNBSlow": {'stream_nb_worker_latency_seconds{percentile="p99",worker="a"}': "9x60"},
    "StreamNBDeadLetters": {'stream_nb_dead_letters_total{reason="bad-json"}': "0+50x60"},
    "StreamNBLabelsNotLearned": {'stream_nb_label_outcomes_total{outcome="unmatched"}': "0+100x60"},
    "StreamNBManyCorrections": {'stream_nb_corrections_per_thousand{window="recent"}': "80x60"},
    "StreamNBUserHeld": {"stream_nb_held_users": "1x60"},
    "StreamNBAlertRaised": {'stream_nb_last_alert_timestamp_seconds{alert="error-drift"}': "3000x60"},
}


def promtool(*arguments, input=b""):
    done = subprocess.run([require_program("promtool"), *arguments], input=input, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_the_rules_are_valid_and_each_has_a_case_here():
    promtool("check", "rules", RULES)
    assert set(re.findall(r"- alert: (\w+)", RULES.read_text())) == FAULTS.keys() - {None}


BURST_BEFORE_THE_FIRST_SCRAPE = {
    'stream_nb_dead_letters_total{reason="bad-json"}': "500x60",
    'stream_nb_lasting_alerts{alert="dead-letters"}': "1x60",
}


@pytest.mark.parametrize(
    ("alert", "fault"), [*FAULTS.items(), ("StreamNBDeadLetters", BURST_BEFORE_THE_FIRST_SCRAPE)]
)
def test_each_fault_fires_its_alert_and_no_other(alert, fault, tmp_path):
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": of} for name, of in (HEALTHY | fault).items()],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "55m",
                "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
            }
        ],
    }
    (tmp_path / "case.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


def test_the_monitor_serves_valid_text_with_every_series_that_the_rules_read():
    text = exposition(busy_board().view())
    promtool("check", "metrics", input=text)
    served = {line.rpartition(" ")[0] for line in text.decode().splitlines()}
    assert HEALTHY.keys() - served == {'up{job="stream-nb"}'}
    assert set(re.findall(r"stream_nb_\w+", RULES.read_text())) <= {name.partition("{")[0] for name in served}


def test_every_counter_that_the_rules_read_starts_at_0():
    text = exposition(Scene("a").board.view()).decode()
    codes = set(re.findall(r"`([a-z-]+)`", InputError.__doc__)) - {"code"}
    assert set(re.findall(r'dead_letters_total{reason="(.+)"} 0.0', text)) == codes
    outcomes = re.findall(r'label_outcomes_total{outcome="(.+)"} 0.0', text)
    assert {"learned", "rejected", "unmatched", "frozen"} <= set(outcomes)
