"""Turn what a server or a plugin said into one line that is safe to show."""

import json
import re
from collections.abc import Iterable

_ESCAPE_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_TOKEN = re.compile(r"\beyJ[\w-]{8,}(?:\.[\w-]*)*|\bk8s-aws-v1\.[\w-]+|(?<=Bearer )[\w.~+/=-]{16,}")
_HTML_HEADING = re.compile(r"<(?:title|h1)[^<>]*>([^<]+)", re.IGNORECASE)
# Hiding a shorter "secret" would blank out parts of ordinary words.
_SHORTEST_SECRET = 6


def one_line(text: str, secrets: Iterable[str] = (), limit: int = 500) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    text = _TOKEN.sub("[hidden]", _ESCAPE_CODE.sub("", text))
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe_body(body: bytes) -> str:
    """The gist of an error reply: a Status's message, a page's title, or the text itself."""
    text = body.decode(errors="replace").strip()
    if not text:
        return "the reply was empty"
    if text.startswith("<"):
        heading = _HTML_HEADING.search(text)
        title = f' "{heading[1].strip()}"' if heading else ""
        return f"an HTML page{title}, probably from a proxy or load balancer"
    try:
        return str(json.loads(text)["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return text
