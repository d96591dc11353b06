"""Incremental naive Bayes for mail and other record streams."""
