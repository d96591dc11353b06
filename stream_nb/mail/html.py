"""What a reader sees of an HTML part, and the markup around it."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from stream_nb.mail.invisible import invisible_nodes
from stream_nb.mail.limits import MAX_PART_CHARS
from stream_nb.mail.repair import fair_share

# The parser's time grows with the square of the nesting, which cannot exceed the number of tags, and with
# the square of one tag's attributes. From a tag past either limit on, tags are read as spaces.
MAX_TAGS = 5000
MAX_TAG_CHARS = 10_000
_MARKUP_CHARS = 8000  # Markup further down repeats what came before.

_EMBEDDED_FILE = re.compile(r"(;base64,)[A-Za-z0-9+/=\r\n]{100,}+")
_TAG_START = re.compile(r"<[a-zA-Z](?![^\"'<>]{0,200}+>)")  # of one that is not plainly short
_WHOLE_TAG = re.compile(  # as the HTML standard reads one: a `>` in a quoted value does not end it
    r"""<[^\s/>]++(?:[\s/]++|[^>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+)*+""", re.A
)
_ANY_TAG = re.compile(r"<[^<>]*+>?")
_TAG = re.compile(r"<[a-zA-Z][^<>]*")
# The parser copies an unclosed formatting tag into every later paragraph, which could fill the memory,
# merges repeated <body> tags in quadratic time, and drops the text after <frameset>. So these are renamed.
_RISKY = r"(?=(?i:font|[abisu]|big|code|em|nobr|small|strike|strong|tt|body|html|frameset)[\s/>])"
_OPENS_RISKY, _CLOSES_RISKY = re.compile(f"<{_RISKY}"), re.compile(f"</{_RISKY}")
_BLOCK = (
    r"/?(?i:t[dhr]|br|p|div|li|h[1-6r]|table|center|blockquote|pre|d[dt]|[ou]l|option|title|img"
    r"|section|article|header|footer|button|form|main|nav|aside|address|figure|figcaption|legend|summary)"
    r"[\s/>]"
)
# Other tags, and comments, do not end a word on the screen: `ze<b>bra` is one word.
_INLINE = rf"(?!{_BLOCK})[^<>]*+>"
_WITHIN_WORD = re.compile(rf"<(?<=[\w;]<){_INLINE}(?:<{_INLINE})*+(?=[\w&])")
_GLUE = "\x1f"  # Put on both sides of such tags, to find the place again in the text.


def read_pages(pages: list[str]) -> list[tuple[str, str]]:
    """Each page alone, so that what one leaves open hides nothing in the next. They share the limits."""
    pages = [_EMBEDDED_FILE.sub(r"\1", page) for page in pages]
    chars = fair_share([len(page) for page in pages], MAX_PART_CHARS)
    tags = fair_share([page.count("<") for page in pages], MAX_TAGS)
    return [read_html(page[:chars], tags) for page in pages]


def _within_limits(html: str, tags: int) -> str:
    end = len(html)
    if end > tags and html.count("<") > tags:
        end -= len(html.split("<", tags)[-1]) + 1
    for start in _TAG_START.finditer(html, 0, max(0, min(end, len(html) - MAX_TAG_CHARS) + 1)):
        tag = _WHOLE_TAG.match(html, start.start(), start.start() + MAX_TAG_CHARS)
        if tag and tag.end() == tag.endpos:
            end = start.start()
            break
    return html[:end] + _ANY_TAG.sub(" ", html[end:])


def read_html(html: str, tags: int = MAX_TAGS) -> tuple[str, str]:
    """The visible text, and the opening tags with their attributes and links.

    >>> read_html('ze<b>bra</b> <i style="display: none">padding</i>')
    ('zebra  ', '<b<i style="display: none"')
    """
    html = _within_limits(html, tags)
    markup = "".join(_TAG.findall(html, 0, _MARKUP_CHARS))
    html = _WITHIN_WORD.sub(lambda run: f"{_GLUE}{run[0]}{_GLUE}", html)
    html = _CLOSES_RISKY.sub("</x-", _OPENS_RISKY.sub("<x-", html))
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    for node in invisible_nodes(tree, html):
        node.decompose(recursive=False)
    tree.strip_tags(["script", "style"])
    text = tree.root.text(separator=" ") if tree.root else ""
    return text.replace(f"{_GLUE} {_GLUE}", "").replace(_GLUE, ""), markup
