"""Drives the stage on Kafka: clients, transactions, topics, snapshots and the local broker."""
