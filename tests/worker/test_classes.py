"""Classes that are merged on a running stage."""

from datetime import UTC, datetime

from tests.worker.running import replayed, rows


def test_workers_merge_at_one_point_restart_with_the_old_labels_and_roll_back(stage, connection, topics):
    options = "--preset", "textbook", "--labels", "a,b,c"
    stage.start("first", *options)
    stage.send([*rows(range(10)), *rows(range(10, 14), label="c")])
    parted = stage.models(14, workers=1)
    before = datetime.now(UTC).isoformat()
    assert "Merged c into a" in stage.cli("model", "relabel", "c", "a").stdout

    stage.start("second", *options)
    stage.send([{"id": 10, "label": "c"}, {"id": 11, "label": "b"}], "labels")
    answers = {each["id"]: (each["outcome"], each["label"]) for each in stage.read("label-results", 16)[14:]}
    assert answers == {"10": ("duplicate", "a"), "11": ("corrected", "b")}
    model = replayed(connection, topics).model
    assert model.describe()["classes"] == {"a": 8, "b": 6}
    assert stage.models(16, workers=2) == [model.checksum()] * 2

    assert "`stream-nb model relabel c a`" in stage.cli("model", "rollback", "--since", before).stderr
    assert stage.models(17, workers=2) == parted * 2
