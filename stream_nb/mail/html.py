"""What a reader sees of an HTML part, and the markup around it."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

# The parser's time grows with the square of the nesting, which cannot exceed the number of tags.
MAX_TAGS = 5000
# Unclosed formatting tags are copied into every later paragraph. Past this many tags that could fill
# the memory, so they are read as <span>, which is never copied.
_FEW_TAGS = 500
_MAX_RULES = 16  # Style sheet rules that hide text; each costs one search of the tree.
_MAX_ANCESTORS = 32  # How far up a background is looked for.

_TAG = re.compile(r"<[a-zA-Z][^<>]*")
_FORMATTING = re.compile(r"<(/?)(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])", re.I)
# Only these tags end a word on the screen: `ze<b>bra` is one word.
_BREAK = re.compile(
    r"<(?=/?(?:t[dhr]|br|p|div|li|h[1-6r]|table|center|blockquote|pre|d[dt]|[ou]l|option|title|img"
    r"|section|article|header|footer|button|form)[\s/>])",
    re.I,
)
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all|opacity\s*:\s*0(?![.\d]*[1-9])"
    r"|(?<![-\w])color\s*:\s*transparent|(?:left|top|indent)\s*:\s*-\d{4}"
    r"|(?<![-\w])(?:max-)?height\s*:\s*0(?![.\d]).{0,200}overflow\s*:\s*hidden"
)
_NO_SIZE = re.compile(r"font-size\s*:\s*(?:0(?![.\d])|[012](?:\.\d+)?p[xt])")
_INK = re.compile(r"(?<![-\w])color\s*:\s*([^;!]+)")
_PAPER = re.compile(r"background(?:-color|-image)?\s*:\s*([^;!]+)")
_RULE = re.compile(r"([.#][\w-]{1,64})\s*\{([^{}]*)\}")
_WHITE = re.compile(r"white|#?(?:f.){3}|#fff|rgb\((?:2[45]\d,?){3}\)")


def read_html(html: str) -> tuple[str, str]:
    """The visible text, and the opening tags with their attributes and links.

    >>> read_html('ze<b>bra</b><i style="display: none">padding</i>')
    ('zebra', '<b<i style="display: none"')
    """
    tags = html.count("<")
    if tags > MAX_TAGS:
        html = "<".join(html.split("<", MAX_TAGS)[:-1])
    markup = "".join(_TAG.findall(html))
    if tags > _FEW_TAGS:
        html = _FORMATTING.sub(r"<\1span", html)
    tree = LexborHTMLParser(_BREAK.sub(" <", html))
    for node in _invisible(tree):
        node.decompose(recursive=False)
    tree.strip_tags(["script", "style"])
    return tree.root.text() if tree.root else "", markup


def _invisible(tree: LexborHTMLParser) -> list[LexborNode]:
    nodes = [node for node in tree.css("body [style], body [color], body [hidden]") if _is_hidden(node)]
    sheet = " ".join(node.text() for node in tree.tags("style")).partition("@media")[0]
    selectors = [selector for selector, style in _RULE.findall(sheet) if _HIDING.search(style.lower())]
    for selector in selectors[:_MAX_RULES]:
        with suppress(SelectolaxError):
            nodes += tree.css(f"body {selector}")
    return nodes


def _is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    style = (attributes.get("style") or "").lower()
    if "hidden" in attributes or _HIDING.search(style):
        return True
    styled = _INK.search(style)
    ink = styled[1] if styled else attributes.get("color")
    unreadable = _NO_SIZE.search(style) or (ink and _colour(ink) == _paper(node))
    # An inner element may set a size or colour of its own, as layouts for mail clients often do.
    return bool(unreadable) and len(node.css("[style], [color], [bgcolor]")) <= 1


def _paper(start: LexborNode) -> str:
    """The nearest background behind a node."""
    node: LexborNode | None = start
    for _ in range(_MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            return "white"
        attributes = node.attributes
        styled = _PAPER.search((attributes.get("style") or "").lower())
        if paper := styled[1] if styled else attributes.get("background") or attributes.get("bgcolor"):
            return _colour(paper)
        node = node.parent
    return "unknown"


def _colour(text: str) -> str:
    text = text.lower().replace(" ", "")
    return "white" if _WHITE.fullmatch(text) else text.lstrip("#")
