"""What a model refuses. The limits bound its memory and the time that one record can take."""

MAX_CLASSES = 1_000
MAX_LABEL_LENGTH = 200
"""Characters. A label also names a topic and a row of the monitor."""
MAX_NAME_CHANGES = 10_000
"""Renames, merges, retirements and revivals in a model's life."""
MAX_FEATURES = 10_000
"""In one record and in the whole model, after flattening."""
MAX_STATISTICS = 250_000
"""Features times classes."""
MAX_NAME_LENGTH = 1_000
MAX_NESTING = 32
MAX_MAGNITUDE = 1e100
"""Squares of such numbers, and sums of the squares, still fit a float."""
MAX_COUNT = 1e12
"""Sums of thousands of such counts are still exact in a float."""
MAX_WEIGHT = 1_000_000_000
"""Of one record. Taking out a heavier one would round away too much of the others."""
MAX_CATEGORIES = 100_000
"""Distinct values of one feature."""
MAX_TEXT_LENGTH = 1_000_000
"""Characters in one value."""
MAX_TOKENS = 100_000
"""In one list or mapping of tokens."""
MAX_VOCABULARY = 250_000
"""Distinct tokens of one feature. Text has no last word, so later ones are passed over, not refused."""

MAX_USERS = 100_000
MAX_USER_LENGTH = 254
"""Characters, as many as a mail address may have."""
MAX_RULES = 100_000
MAX_MEMORIES = 1_000
"""Of one user. The oldest make room."""
MAX_MEMORIES_IN_ALL = 500_000
MAX_WAITING = 4_096
"""Held labels that another user's label can still second."""
JOURNAL_BYTES = 32_000_000
"""For undoing the labels of all users."""
