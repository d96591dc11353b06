"""The stream-nb commands."""
