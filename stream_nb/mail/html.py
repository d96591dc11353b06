"""What a reader sees of an HTML part, and the markup around it."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from stream_nb.mail.invisible import invisible_nodes

# The parser's time grows with the square of the nesting, which cannot exceed the number of tags.
# Later tags are read as spaces.
MAX_TAGS = 5000
_MARKUP_CHARS = 8000  # Markup further down repeats what came before.

_ANY_TAG = re.compile(r"<[^<>]*+>?")
_TAG = re.compile(r"<[a-zA-Z][^<>]*")
# The parser copies an unclosed formatting tag into every later paragraph, which could fill the memory,
# merges repeated <body> tags in quadratic time, and drops the text after <frameset>. So these are renamed.
_RISKY = r"(?=(?i:font|[abisu]|big|code|em|nobr|small|strike|strong|tt|body|html|frameset)[\s/>])"
_OPENS_RISKY, _CLOSES_RISKY = re.compile(f"<{_RISKY}"), re.compile(f"</{_RISKY}")
_BLOCK = (
    r"/?(?i:t[dhr]|br|p|div|li|h[1-6r]|table|center|blockquote|pre|d[dt]|[ou]l|option|title|img"
    r"|section|article|header|footer|button|form)[\s/>]"
)
# Other tags, and comments, do not end a word on the screen: `ze<b>bra` is one word.
_INLINE = rf"(?!{_BLOCK})[^<>]*+>"
_WITHIN_WORD = re.compile(rf"<(?<=[\w;]<){_INLINE}(?:<{_INLINE})*+(?=[\w&])")
_GLUE = "\x1f"  # Put on both sides of such tags, to find the place again in the text.


def read_html(html: str) -> tuple[str, str]:
    """The visible text, and the opening tags with their attributes and links.

    >>> read_html('ze<b>bra</b> <i style="display: none">padding</i>')
    ('zebra  ', '<b<i style="display: none"')
    """
    if len(html) > MAX_TAGS and html.count("<") > MAX_TAGS:
        *parsed, rest = html.split("<", MAX_TAGS)
        html = "<".join(parsed) + _ANY_TAG.sub(" ", f"<{rest}")
    markup = "".join(_TAG.findall(html, 0, _MARKUP_CHARS))
    html = _WITHIN_WORD.sub(lambda run: f"{_GLUE}{run[0]}{_GLUE}", html)
    html = _CLOSES_RISKY.sub("</x-", _OPENS_RISKY.sub("<x-", html))
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    for node in invisible_nodes(tree, html):
        node.decompose(recursive=False)
    tree.strip_tags(["script", "style"])
    text = tree.root.text(separator=" ") if tree.root else ""
    return text.replace(f"{_GLUE} {_GLUE}", "").replace(_GLUE, ""), markup
