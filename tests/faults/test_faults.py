"""The short run of the fault harness, and the proof that its checker can fail."""

import copy

import pytest

from tests.faults.checker import problems
from tests.faults.faults import FAULTS, inflict, pause_past_the_session
from tests.faults.rig import Plan, Rig

pytestmark = pytest.mark.timeout(900)

SETTINGS = {
    "session_timeout_ms": 2000,
    "heartbeat_interval_ms": 300,
    "transaction_timeout_ms": 4000,
    "metadata_max_age_ms": 1000,
}
HURRIED = (
    "--snapshot-every",
    50,
    "--keep",
    "20s",
    *(f"--kafka-setting={k}={v}" for k, v in SETTINGS.items()),
)
OUTCOMES = {"learned", "duplicate", "corrected", "withdrawn", "overruled", "unmatched", "rejected"}


def test_nothing_is_lost_or_doubled_through_every_fault(relayed, name, tmp_path):
    with Rig(tmp_path, [relayed], name, Plan(rate=60, window=6, options=HURRIED)).running() as rig:
        inflict(rig, FAULTS, len(FAULTS))
        assert rig.verdict() == []
        assert (
            rig.witness.see(lambda evidence: {outcome for [outcome] in evidence.outcomes.values()})
            == OUTCOMES
        )


def test_the_checker_finds_the_duplicates_of_an_unfenced_worker_and_each_forgery(relayed, name, tmp_path):
    with Rig(
        tmp_path, [relayed], name, Plan(workers=2, rate=100, window=2, options=HURRIED)
    ).running() as rig:
        rig.workers[0].order("fencing off")
        for _ in range(5):  # on a busy machine the stale commit may run out of time instead
            pause_past_the_session(rig, "computed", rig.workers[0])
            rig.await_recovery()
            if rig.witness.see(lambda evidence: max(evidence.answers.values()) > 1):
                break
        assert "inputs were answered twice" in " ".join(rig.verdict())
        evidence = rig.witness.see(copy.deepcopy)

    def complaints(evidence):
        return " ".join(problems(evidence, 2, [worker.id for worker in rig.workers]))

    for complaint, forge in FORGERIES.items():
        forged = copy.deepcopy(evidence)
        forge(forged)
        assert complaint in complaints(forged)
        assert complaints(forged) != complaints(evidence)


def unmatch(evidence):
    source, (id, time) = next(iter(evidence.feedback.items()))
    evidence.outcomes[source] = ["unmatched"]
    evidence.arrivals[id].append(time)


FORGERIES = {
    "inputs were lost": lambda evidence: evidence.answers.popitem(),
    "answers have no input": lambda evidence: evidence.inputs.pop(),
    "labels have no outcome": lambda evidence: evidence.outcomes.popitem(),
    "labels have two outcomes": lambda evidence: [found.append("x") for found in evidence.outcomes.values()],
    "outcomes have no label": lambda evidence: evidence.labels.pop(),
    "twice in the learn log": lambda evidence: evidence.lessons.extend(evidence.lessons[:]),
    "outcomes differ from offline": lambda evidence: evidence.lessons.clear(),
    "models differ from offline": lambda evidence: evidence.models.add(("worker", 1, "0")),
    "did not reach the final model": lambda evidence: evidence.workers.clear(),
    "missed a message inside the window": unmatch,
    "counts of predictions": lambda evidence: evidence.quality.clear(),
}
