"""One virtual environment for each requirements file. As a script, it builds all and prints the default's Python."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("FRAMEWORKS_VENVS", HERE.parents[1] / ".venv-frameworks"))
CLIENT = HERE.parents[1] / "client"
DEFAULT = "requirements.txt"


def python_for(requirements):
    wanted, venv = HERE / requirements, FOLDER / Path(requirements).stem
    installed, python = venv / "installed.txt", venv / "bin/python"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, venv], check=True)
        subprocess.run(["uv", "pip", "sync", "--quiet", "--python", python, wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


def install_client(folder):
    """The client, and those of its dependencies that some environment lacks."""
    options = ["--quiet", "--no-deps", "--python", python_for(DEFAULT), "--constraint", CLIENT / "pins.txt"]
    subprocess.run(["uv", "pip", "install", *options, "--target", folder, CLIENT, "rfc8785", "websockets"], check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(python_for, HERE.glob("requirements*.txt")))
    print(python_for(DEFAULT))
