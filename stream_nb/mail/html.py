"""What a reader sees of an HTML part, and the markup around it."""

import re

from selectolax.lexbor import LexborHTMLParser

from stream_nb.mail.invisible import invisible_nodes

# The parser's time grows with the square of the nesting, which cannot exceed the number of tags.
MAX_TAGS = 5000
# Unclosed formatting tags are copied into every later paragraph. Past this many tags that could fill
# the memory, so they are read as <span>, which is never copied.
_FEW_TAGS = 800
_MARKUP_CHARS = 16_000  # Markup further down repeats what came before.

_TAG = re.compile(r"<[a-zA-Z][^<>]*")
_FORMATTING = re.compile(r"<(/?)(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])", re.I)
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
    tags = html.count("<")
    if tags > MAX_TAGS:
        html = "<".join(html.split("<", MAX_TAGS)[:-1])
    markup = "".join(_TAG.findall(html, 0, _MARKUP_CHARS))
    if tags > _FEW_TAGS:
        html = _FORMATTING.sub(lambda tag: f"<{tag[1]}span", html)
    tree = LexborHTMLParser(_WITHIN_WORD.sub(lambda run: f"{_GLUE}{run[0]}{_GLUE}", html))
    for node in invisible_nodes(tree, html):
        node.decompose(recursive=False)
    tree.strip_tags(["script", "style"])
    text = tree.root.text(separator=" ") if tree.root else ""
    return text.replace(f"{_GLUE} {_GLUE}", "").replace(_GLUE, ""), markup
