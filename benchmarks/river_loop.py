"""The stage as one would write it on kafka-python and river: no transactions, no late labels, no metrics."""

import json
import sys

from kafka import KafkaConsumer, KafkaProducer
from river import feature_extraction, naive_bayes

from benchmarks.peers import mail_text


def main(bootstrap, name):
    words, model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()
    consumer = KafkaConsumer(
        f"{name}.in", bootstrap_servers=bootstrap, group_id=name, auto_offset_reset="earliest"
    )
    producer = KafkaProducer(bootstrap_servers=bootstrap)
    for record in consumer:
        headers = dict(record.headers)
        x = words.transform_one(mail_text(record.value))
        prediction = {"id": headers["stream-nb-id"].decode(), "probabilities": model.predict_proba_one(x)}
        producer.send(f"{name}.predictions", json.dumps(prediction).encode())
        if "stream-nb-label" in headers:
            model.learn_one(x, headers["stream-nb-label"].decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
