"""Find the elements of an HTML mail that no reader sees, where a spammer puts innocent words."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

# Each bounds the work that one mail can cause.
_MAX_SELECTORS = 16
_MAX_ANCESTORS = 32
_MAX_STYLE_CHARS = 1000
_MAX_INNER_NODES = 32

_OFFSET = "(?:left|.top|rgin|dent)"  # with margin and text-indent; a lookbehind has one width

# Searching the tree is slow, so it is searched only for what the source shows to be there.
# Each pattern opens with plain letters, which `re` finds quickly.
_HIDING = {
    "none": re.compile(r"display\s*+:\s*+none"),
    "hidden": re.compile(r"visibility(?<![-\w]visibility)\s*+:\s*+hidden"),
    "opacity": re.compile(r"opacity(?<![-\w]opacity)\s*+:\s*+0(?![.\d]*[1-9])"),
    "overflow": re.compile(
        r"height(?<!line-height)(?<!min-height)\s*+:\s*+0(?![.\d])[^>]{0,200}overflow\s*+:\s*+hidden"
    ),
    "-": re.compile(rf"-(?=\d{{4,9}}px)(?:(?<={_OFFSET}:-)|(?<={_OFFSET}: -))"),
}
_HIDDEN_ATTRIBUTE = re.compile(r"hidden(?<=\shidden)(?:\s*+[>=]|\s++[\w-]++=)")
_NO_SIZE = re.compile(r"font-size\s*+:\s*+(?:0(?![.\d])|[012](?:\.\d+)?p[xt])")
_VALUE = r"""\s*+["']?\s*+(rgb\([\d, ]{5,20}\)|#?\w{3,20})"""
_INK = re.compile(rf"color(?<![-\w]color)\s*+[:=]{_VALUE}")
_PAPER = re.compile(rf"b(?:gcolor\s*+=|ackground(?:-color|-image)?\s*+[:=]){_VALUE}")
_COMMENT = re.compile(r"/\*[^*]*+\*/|<!--")
_SIMPLE_SELECTOR = re.compile(r"(?:[a-zA-Z]\w{0,16})?[.#][a-zA-Z_][\w-]{0,64}", re.A)
_WHITE = re.compile(r"white|(?:f.){3}|fff|rgb\((?: ?2[45]\d,?){3}\)")


def invisible_nodes(tree: LexborHTMLParser, html: str) -> list[LexborNode]:
    """Elements that are hidden by a style, too small to read, or in the colour of their background."""
    source = html.lower()
    hiding = (
        [word for word, pattern in _HIDING.items() if pattern.search(source)] if "style" in source else []
    )
    papers = {"white", "transparent", *map(_colour, set(_PAPER.findall(source)))}
    inks = sorted(ink for ink in set(_INK.findall(source)) if _colour(ink) in papers)[:_MAX_SELECTORS]
    styles = [*hiding, *inks, *(["font-size"] if _NO_SIZE.search(source) else [])]
    selectors = [f'[style*="{word}" i]' for word in styles] + [f'[color*="{ink}" i]' for ink in inks]
    if _HIDDEN_ATTRIBUTE.search(source):
        selectors.append("[hidden]")
    if not selectors or tree.body is None:
        return []
    body = tree.body
    sheet = " ".join(node.text() for node in tree.tags("style")) if "<style" in source else ""
    painted = "background" in sheet.lower()
    nodes = [node for node in body.css(",".join(selectors)) if _is_hidden(node, painted)]
    if hiding and (ruled := _hidden_by_style_sheet(sheet)):
        nodes += body.css(",".join(ruled))
    return nodes


def _hidden_by_style_sheet(sheet: str) -> list[str]:
    """Rules under `@media` are left out: what they hide on one screen shows on another."""
    rules = (rule.partition("{") for rule in _COMMENT.sub("", sheet.partition("@media")[0]).split("}"))
    hidden = ",".join(selectors for selectors, _, style in rules if _hides(style[:_MAX_STYLE_CHARS].lower()))
    return list(filter(_SIMPLE_SELECTOR.fullmatch, map(str.strip, hidden.split(","))))[:_MAX_SELECTORS]


def _hides(style: str) -> bool:
    return any(word in style and pattern.search(style) for word, pattern in _HIDING.items())


def _is_hidden(node: LexborNode, painted: bool) -> bool:
    attributes = node.attributes
    style = (attributes.get("style") or "")[:_MAX_STYLE_CHARS].lower()
    if "hidden" in attributes or (style and _hides(style)):
        return True
    ink = _INK.search(f"{style};color={attributes.get('color') or ''}".lower())
    unseen = ink and (ink[1] == "transparent" or _colour(ink[1]) == _paper(node, painted))
    return bool(unseen or _NO_SIZE.search(style)) and not _restyled_within(node)


def _restyled_within(node: LexborNode) -> bool:
    """Layouts for mail clients often set a size of 0 or a white colour, and another further in."""
    for count, inner in enumerate(node.traverse()):
        if count > _MAX_INNER_NODES:
            return True
        if (
            count
            and inner.is_element_node
            and inner.attributes.keys() & {"style", "color", "bgcolor", "class", "size", "href"}
        ):
            return True
    return False


def _paper(start: LexborNode, painted: bool) -> str:
    """The nearest background behind a node. `painted` says that the mail's style sheet sets some."""
    node: LexborNode | None = start
    for _ in range(_MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            return "unknown" if painted else "white"
        attributes = node.attrs
        style = attributes.get("style")
        if style and (styled := _PAPER.findall(style[:_MAX_STYLE_CHARS].lower())):
            return _colour(styled[-1])
        if paper := attributes.get("background") or attributes.get("bgcolor"):
            return _colour(paper.lower())
        if "class" in attributes and (painted or node is not start):
            break  # A style sheet may give it any background.
        node = node.parent
    return "unknown"


def _colour(text: str) -> str:
    text = text.lstrip("#")
    return "white" if _WHITE.fullmatch(text) else text
