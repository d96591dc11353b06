"""Writes a sample of everything that a stage stores: python -m tests.stage.make_fixture FOLDER

Run it once for each new format version, into a new folder. A released version's sample never changes.
"""

import base64
import json
import sys
from pathlib import Path

from stream_nb.kafka.worker.state_dir import StateDirectory
from stream_nb.stage.learn_log import MANIFESTS, Begin, Manifest, Mark, Saved, Switch, to_log
from tests.support.stage import TOPICS, Bench, mail, on


def main(folder):
    directory = StateDirectory(folder, TOPICS.name)
    directory.close()
    (folder / "lock").unlink()
    bench = Bench(folder)
    bench.send(mail("cheap pills", "a"), headers=[("stream-nb-label", b"spam")])
    bench.send({"id": "b", "label": "ham", "features": {"text": "minutes", "size": 3.5, "kind": "note"}})
    bench.label("c", "spam")
    bench.send(mail("more pills", "c"))
    bench.send(mail("lunch", "unlabelled"))
    bench.label(None, "ham", mail=mail("never seen", "d").decode())
    bench.label("waiting", "ham")
    bench.wait(1)
    bench.stage.close()

    state = bench.stage.state
    (folder / "snapshot.bin").write_bytes(state.to_bytes())
    manifest = Manifest(
        "m", bench.now, state.offset, state.model.version, state.model.checksum(), 0, 0, "0" * 64
    )
    opening = to_log(TOPICS.learn, [Begin("local", state.model.settings, 1)])
    closing = [to_log(TOPICS.learn, [entry])[0] for entry in (Mark("m"), Saved(manifest), Switch(manifest))]
    topics = {
        "events": [record.value for record in on(bench.written, TOPICS.events)],
        "learn": [record.value for record in opening + on(bench.written, TOPICS.learn) + closing],
        "manifests": list(MANIFESTS.pack([manifest])),
    }
    encoded = {
        name: [base64.b64encode(value).decode() for value in values] for name, values in topics.items()
    }
    (folder / "topics.json").write_text(json.dumps(encoded, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
