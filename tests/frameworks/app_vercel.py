"""Plays vercel/stories.mjs on Node, with versions 6 and 7 of the Vercel AI SDK."""

import os
import shutil
import subprocess

from environments import FOLDER, HERE
from scripted import spend

SETTINGS = {"": {"AI_SDK": "v6"}, "v7": {"AI_SDK": "v7"}}
PROJECT = FOLDER / "vercel"


def instrument(setting):
    """The stories trace themselves. Node looks for packages beside a script, so this copies it to them."""
    shutil.copytree(HERE / "vercel", PROJECT, dirs_exist_ok=True)
    wanted, installed = (PROJECT / "package-lock.json").read_text(), PROJECT / "installed.json"
    if not installed.exists() or installed.read_text() != wanted:
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
        subprocess.run(["npm", "ci", *options], cwd=PROJECT, check=True)
        installed.write_text(wanted)


def __getattr__(story):
    if story.startswith("_"):
        raise AttributeError(story)

    def play():
        command = ["node", PROJECT / "stories.mjs", story, os.environ["AI_SDK"]]
        node = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
        for _ in range(int(node.stdout or 0)):
            spend()
        if node.returncode:
            raise RuntimeError(node.stderr)

    return play
