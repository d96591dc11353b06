"""Runs the stage inside a program that makes its own features: here, a mail's shape instead of its words.

    python consumers/own_features.py STATE_DIR

Kafka's address and every other option of `stream-nb run` come from STREAM_NB_* variables.
"""

import argparse
import logging
import re
import signal
from collections.abc import Mapping
from email.parser import BytesHeaderParser
from email.utils import parseaddr
from typing import Any

from stream_nb import InputError, Stage


def shape(mail: bytes | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(mail, bytes):
        raise InputError("this stage takes raw mail, not JSON", "bad-record")
    headers = BytesHeaderParser().parsebytes(mail[:65_536])
    subject = str(headers.get("Subject", ""))
    sender = parseaddr(str(headers.get("From", "")))[1]
    return {
        "size": len(mail),
        "links": mail.count(b"://"),
        "capitals": sum(map(str.isupper, subject)) / max(len(subject), 1),
        "is_reply": "In-Reply-To" in headers,
        "content_type": headers.get_content_maintype(),
        "sender_suffix": sender.rpartition(".")[2][:20].lower() or None,
        "subject_words": re.findall(r"\w{1,30}", subject.lower())[:100],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state_dir")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("stream_nb").setLevel(logging.INFO)
    stage = Stage(features=shape, state_dir=parser.parse_args().state_dir, preset="auto")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stage.stop())
    stage.run()


if __name__ == "__main__":
    main()
