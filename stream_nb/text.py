"""Text from a mail or a user, made safe to show."""


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal cannot act on them.

    >>> print(printable("caf\\xe9\\x1b[2J"))
    café\\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
