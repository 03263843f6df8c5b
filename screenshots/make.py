"""Takes the pictures in this folder from the running demo. `make screenshots` runs it."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from poolwatch.console.app.console import Console
from screenshots.camera import photograph
from tests.console.app.driving import console as open_console
from tests.console.app.driving import still_demo
from tests.support.waiting import eventually

# Each picture's keys from the first screen, and the text that shows that it is complete.
PICTURES = {
    "overview": ("", "in 2 moves"),
    "gpus": ("2", "held by"),
    "placements": ("3 g enter", "placements"),
    "pending": ("4 down down down down down down", "poolwatch plan"),
    "plan": ("4 down down down down down down m", "STEPS"),
    "readiness": ("5", "failing"),
    "gang": ("5 enter", "BackOff"),
    "profiles": ("6", "not fit"),
    "node": ("2 enter", "UTILISATION"),
    "history": ("7", "RELEASED"),
    "queues": ("8", "IN LINE"),
    "run": ("3 slash s l o w e d enter enter", "uspect"),
    "changes": ("C", "still open"),
    "simulation": ("W plus 8 enter", "BASELINE"),
    "split": ("f", "BEFORE"),
    "fleet": ("", "frontier-run"),
    "replay": ("2 r", "paused"),
}


def _knows_its_past(app: Console) -> bool:
    return bool(app.main_screen.session.moment.outages)


async def main() -> None:
    for name, (keys, complete) in PICTURES.items():
        opening = partial(open_console, demo=True, contexts="all") if name == "fleet" else still_demo
        async with opening(size=(120, 32)) as console:
            await eventually(partial(_knows_its_past, console.app))
            await console.press(*keys.split())
            await console.sees(complete)
            await console.loses("LOADING")
            console.app.main_screen.tell("")
            await console.pilot.pause()
            photograph(console.app, Path(__file__).with_name(f"{name}.png"))


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    os.environ.pop("NO_COLOR", None)
    time.tzset()
    asyncio.run(main())
