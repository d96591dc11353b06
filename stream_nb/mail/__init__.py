"""From raw mail to fields, and from fields to hashed tokens."""
