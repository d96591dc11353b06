"""The wire formats and the three steps, as plain code from records to records."""
