"""What surrounds the objects in text from a ticket: Markdown, prompts, and the logs of `cluster-info dump`."""

import re
import textwrap
from collections.abc import Iterator

from poolwatch.backends.files import limits
from poolwatch.backends.files.limits import OverLimit

SAVE_INSTEAD = "`kubectl get nodes,pods -A -o json`"
_FENCE = re.compile(rb"^( *)(`{3,}|~{3,})[^`\n]*$", re.MULTILINE)
_TOP_KEY = re.compile(rb"^(- )?(apiVersion|kind|items|metadata):", re.MULTILINE)
_PROMPT = re.compile(rb"\A(?:[ \t\r]*\n)*(?:[^\s\"'{]{0,200} ?[$#%>] )?(?:kubectl|oc|k) .*\n")
_DESCRIBED = re.compile(rb"^Name: {2,}\S+\s*\n(?:Namespace|Roles|Labels|Priority): {2,}\S", re.MULTILINE)
_LOGS_START, _LOGS_END = b"\n==== START logs for ", b"==== END logs for "


def is_described(start: bytes) -> bool:
    return _DESCRIBED.search(start[:4096]) is not None


def is_markdown(start: bytes) -> bool:
    """A fence can also stand in a YAML text block, or in a log."""
    fence = (b"```" in start or b"~~~" in start) and _FENCE.search(start)
    if not fence or start.find(_LOGS_START, 0, fence.start()) >= 0:
        return False
    return not (fence[1] and _TOP_KEY.search(start, 0, fence.start()))


def fenced(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The text of each block. One that is never closed runs to the end."""
    text = bytearray()
    for chunk in chunks:
        text += chunk
        if len(text) > limits.LARGEST_MARKDOWN:
            raise OverLimit(f"it is Markdown, and larger than the limit of {limits.LARGEST_MARKDOWN >> 20} MiB")
    position = 0
    while opening := _FENCE.search(text, position):
        closer = rb"^ {0,%d}%s+[ \t\r]*$" % (len(opening[1]) + 3, opening[2])
        closing = re.compile(closer, re.MULTILINE).search(text, opening.end())
        end, position = closing.span() if closing else (len(text), len(text))
        # Web pages indent with no-break spaces.
        block = text[opening.end() + 1 : end].decode().replace("\r\n", "\n").replace("\xa0", " ")
        yield without_prompt(textwrap.dedent(block).encode())


def without_prompt(start: bytes) -> bytes:
    return _PROMPT.sub(b"", start)


def without_logs(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """With no `--output-directory`, `kubectl cluster-info dump` prints logs between its lists."""
    marks, sought, rest = (_LOGS_START, _LOGS_END, b"\n"), 0, b""
    for chunk in chunks:
        text, position, kept = rest + chunk, 0, []
        while (found := text.find(marks[sought], position)) >= 0:
            if sought == 0:
                kept.append(text[position:found])
            # The line feed that ends the last mark can also start the next one.
            position, sought = found + (len(marks[sought]) if sought < 2 else 0), (sought + 1) % 3
        # A mark can lie across two chunks.
        safe = max(position, len(text) - len(marks[sought]))
        if sought == 0:
            safe = len(text) if (last := text.find(b"\n", safe)) < 0 else last
            kept.append(text[position:safe])
        rest = text[safe:]
        yield b"".join(kept)
    if sought == 0:
        yield rest
