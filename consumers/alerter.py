"""Prints the stage's alerts, and raises one of its own when users correct too many predictions.

    python consumers/alerter.py [--webhook URL]

Kafka's address and the stage's name come from STREAM_NB_BOOTSTRAP_SERVERS and STREAM_NB_NAME.
"""

import argparse
import json
import signal
import urllib.request
from collections.abc import Iterable, Iterator
from typing import Any

from stream_nb import Subscription

LEAST_PREDICTIONS = 200  # a rate of fewer says little


def alerts(metrics: Iterable[dict[str, Any]], most_corrections: float) -> Iterator[dict[str, Any]]:
    raised = False
    for record in metrics:
        if record["type"] == "alert":
            yield {"time": record["time"], "alert": record["alert"], "text": record["message"]}
        elif record["type"] == "quality" and record["recent"]["predictions"] >= LEAST_PREDICTIONS:
            rate = record["recent"]["corrections_per_thousand"]
            if rate > most_corrections and not raised:
                text = f"{rate:.0f} of the last thousand predictions were corrected."
                yield {"time": record["time"], "alert": "many-corrections", "text": text}
            raised = rate > most_corrections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--webhook", metavar="URL", help="also post each alert here, as JSON")
    parser.add_argument("--corrections", type=float, default=50, help="the most in a thousand predictions")
    arguments = parser.parse_args()

    with Subscription("metrics", group="alerter") as metrics:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: metrics.stop())
        for alert in alerts(metrics, arguments.corrections):
            body = json.dumps(alert)
            print(body, flush=True)
            if arguments.webhook:
                # If this fails the program ends, and the alert comes again when it is restarted.
                headers = {"Content-Type": "application/json"}
                request = urllib.request.Request(arguments.webhook, body.encode(), headers)
                urllib.request.urlopen(request, timeout=10).close()


if __name__ == "__main__":
    main()
