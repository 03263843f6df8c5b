"""Builds the distributions with the hatchling of the development environment, so with no network."""

import subprocess
import sys


def build(target, project, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    (made,) = folder.iterdir()
    return made
