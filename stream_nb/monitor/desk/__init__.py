"""The part of the page where a person finds a verdict, sees why it was given, and puts it right."""
