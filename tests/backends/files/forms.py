"""One small cluster, and reading files as `--from` does."""

import asyncio
import json

from poolwatch.backends.sources.feed import Feed
from poolwatch.backends.sources.files import FileSource
from poolwatch.core.model.rules import Rules
from tests.support.objects import node, pod

NODES = [node("n1"), node("n2", 4, labels={"owner": "Zoë"})]
PODS = [pod("a", 2, "n1"), pod("b", 3, "n2")]
OBJECTS = [*NODES, *PODS]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
JSON = json.dumps(LIST, indent=4, ensure_ascii=False)


def write(folder, *contents):
    paths = [folder / f"dump{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def load(*paths, at=None):
    async def loaded():
        async with Feed(FileSource([str(path) for path in paths], at), Rules()).running() as feed:
            return await feed.loaded()

    return asyncio.run(loaded())
