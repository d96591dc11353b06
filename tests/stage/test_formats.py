"""What any release stored must open whole. Each folder is a sample of one format version."""

import base64
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from stream_nb.errors import StreamNBError
from stream_nb.kafka.worker.state_dir import StateDirectory
from stream_nb.stage.apply import Applier
from stream_nb.stage.events import id_hash
from stream_nb.stage.join import Joiner
from stream_nb.stage.learn_log import LEARN, MANIFESTS
from stream_nb.stage.records import Incoming
from stream_nb.stage.state import State
from stream_nb.stage.store import Store
from tests.support.stage import TOPICS

SAMPLES = sorted((Path(__file__).parents[1] / "fixtures").glob("stage-*"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def records(sample, topic):
    values = json.loads((sample / "topics.json").read_text())[topic]
    return [Incoming(topic, 0, n, 10**9, None, base64.b64decode(value)) for n, value in enumerate(values)]


def test_learn_log_and_snapshot_give_the_model_of_the_manifest(sample):
    (manifest,) = MANIFESTS.unpack(records(sample, "manifests")[0])
    snapshot = State.from_bytes((sample / "snapshot.bin").read_bytes())
    applier = Applier(TOPICS, lambda _: State.from_bytes((sample / "snapshot.bin").read_bytes()).model)
    *log, switch = records(sample, "learn")
    for record in log:
        applier.apply(record)
    for state in (snapshot, applier.state):
        assert (state.model.version, state.model.checksum()) == (4, manifest.checksum)
        assert state.model.describe()["classes"] == {"spam": 2, "ham": 2}
        assert state.quality.report()["predictions"] == 4
    applier.apply(switch)
    assert applier.state.model.version == 5


@pytest.mark.parametrize("replayed", [False, True], ids=["from the disk", "from the events topic"])
def test_label_window_holds_its_messages_and_its_waiting_label(sample, replayed):
    with closing(Store(sample / ("new.sqlite" if replayed else "events.sqlite"), "local")) as store:
        events = records(sample, "events")
        for record in events if replayed else ():
            Joiner(TOPICS, 0, store, 60).replay(record, committed=len(events))
        assert store.find_message("unlabelled", None, since=0).served.label in ("ham", "spam")
        assert store.find_message("d", None, since=0).served is None
        assert store.oldest_waiting().feedback.id == "waiting"


def test_worker_keeps_its_identity(sample):
    stored = json.loads((sample / "worker.json").read_text())["worker"]
    with closing(StateDirectory(sample, "t")) as directory:
        assert directory.worker == stored


def test_ids_keep_their_partitions():
    assert id_hash("<one@example.org>") == id_hash("one@example.org") == 5677828276134103504


def test_later_formats_are_refused_by_name(tmp_path):
    with pytest.raises(StreamNBError, match="later version"):
        LEARN.unpack(Incoming("t.learn", 0, 0, 0, None, b"snb\x02anything"))
    with pytest.raises(StreamNBError, match="later version"):
        State.from_bytes(b"snb-snapshot\x02")
    (tmp_path / "worker.json").write_text('{"format": 2}')
    with pytest.raises(StreamNBError, match="later version"):
        StateDirectory(tmp_path, "t")
