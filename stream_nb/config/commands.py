"""The commands, whose names are also the sections of a settings file."""

# Command NAME is the object `command` of cli/NAME.py. The summaries stand here so that --help imports none.
COMMANDS = {
    "demo": "See it work: a broker, a worker, a mail stream and the live view.",
    "train": "Learn mail or a table into a model file.",
    "classify": "Predict from a model file, one line for each message.",
    "evaluate": "Measure accuracy and speed on labelled messages.",
    "broker": "Run a local Apache Kafka.",
    "run": "Run a worker of the Kafka stage.",
    "send": "Publish messages to the stage.",
    "label": "Publish feedback on a message.",
    "ingest": "Feed the stage from IMAP, SMTP, LMTP or a Maildir.",
    "serve": "Give a mail server verdicts before delivery, as a milter or as spamd.",
    "monitor": "Watch the stage in a terminal or a browser.",
    "find": "Search the stage's predictions by subject, sender, user, id, verdict or time.",
    "status": "Check the stage's health.",
    "compare": "Compare two stages on the messages that both have scored.",
    "repair": "Finish the transactions that Kafka left hanging.",
    "user": "Show, undo or forget what users have taught.",
    "rule": "Fix the verdict for a sender or a domain.",
    "model": "Inspect, export, import, roll back or upgrade a model.",
}
