"""Avro, Protobuf and JSON Schema in Confluent's framing, and the typed values of Kafka Connect."""
