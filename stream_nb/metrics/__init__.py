"""Test-then-train figures and drift."""
