"""Find the elements of an HTML mail that no reader sees, where a spammer puts innocent words."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

# Each bounds the work that one mail can cause.
_MAX_SELECTORS = 16
_MAX_ANCESTORS = 32
_MAX_STYLE_CHARS = 1000
_MAX_INNER_NODES = 32

# Searching the tree is slow, so it is searched only for what the source shows to be there.
# Each pattern opens with plain letters, which `re` finds quickly.
_HIDING = {
    "none": re.compile(r"display\s*+:\s*+none"),
    "hidden": re.compile(r"visibility\s*+:\s*+hidden"),
    "opacity": re.compile(r"opacity\s*+:\s*+0(?![.\d]*[1-9])"),
    "overflow": re.compile(r"height(?<!line-height)\s*+:\s*+0(?![.\d])[^>]{0,200}overflow\s*+:\s*+hidden"),
    "-": re.compile(r"-(?<=[: ]-)\d{4,9}px"),
}
_HIDDEN_ATTRIBUTE = re.compile(r"hidden(?<=\shidden)(?:[>=]| [\w-]+=)")
_NO_SIZE = re.compile(r"font-size\s*+:\s*+(?:0(?![.\d])|[012](?:\.\d+)?p[xt])")
_VALUE = r"""\s*+["']?\s*+(rgb\([\d, ]{5,20}\)|#?\w{3,20})"""
_INK = re.compile(rf"color(?<![-\w]color)\s*+[:=]{_VALUE}")
_PAPER = re.compile(rf"b(?:gcolor\s*+=|ackground(?:-color|-image)?\s*+[:=]){_VALUE}")
_RULE = re.compile(r"([.#][a-zA-Z_][\w-]{0,64})\s*+\{([^{}]{0,1000}+)\}", re.A)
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
    nodes = [node for node in body.css(",".join(selectors)) if _is_hidden(node)]
    if hiding and (ruled := _hidden_by_style_sheet(tree)):
        nodes += body.css(",".join(ruled))
    return nodes


def _hidden_by_style_sheet(tree: LexborHTMLParser) -> list[str]:
    """Rules under `@media` are left out: what they hide on one screen shows on another."""
    sheet = " ".join(node.text() for node in tree.tags("style")).partition("@media")[0]
    return [selector for selector, style in _RULE.findall(sheet) if _hides(style.lower())][:_MAX_SELECTORS]


def _hides(style: str) -> bool:
    return any(word in style and pattern.search(style) for word, pattern in _HIDING.items())


def _is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    style = (attributes.get("style") or "")[:_MAX_STYLE_CHARS].lower()
    if "hidden" in attributes or (style and _hides(style)):
        return True
    ink = _INK.search(f"{style};color={attributes.get('color') or ''}".lower())
    unseen = ink and (ink[1] == "transparent" or _colour(ink[1]) == _paper(node))
    return bool(unseen or _NO_SIZE.search(style)) and not _restyled_within(node)


def _restyled_within(node: LexborNode) -> bool:
    """Layouts for mail clients often set a size of 0 or a white colour, and another further in."""
    for count, inner in enumerate(node.traverse()):
        if count > _MAX_INNER_NODES:
            return True
        if (
            count
            and inner.is_element_node
            and inner.attributes.keys() & {"style", "color", "bgcolor", "class"}
        ):
            return True
    return False


def _paper(start: LexborNode) -> str:
    """The nearest background behind a node."""
    node: LexborNode | None = start
    for _ in range(_MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            return "white"
        attributes = node.attrs
        style = attributes.get("style")
        if style and (styled := _PAPER.search(style[:_MAX_STYLE_CHARS].lower())):
            return _colour(styled[1])
        if paper := attributes.get("background") or attributes.get("bgcolor"):
            return _colour(paper.lower())
        if "class" in attributes and node is not start:
            break  # A style sheet may give it any background.
        node = node.parent
    return "unknown"


def _colour(text: str) -> str:
    text = text.lstrip("#")
    return "white" if _WHITE.fullmatch(text) else text
