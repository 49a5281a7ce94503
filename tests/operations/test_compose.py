"""The Compose file, checked by Compose itself, and its commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.operations.team import metric
from tests.support.agents import Agents
from tests.support.server import ROOT, Server, eventually
from tests.support.services import program

SECRETS = {"POSTGRES_PASSWORD": "p@ss/w:rd", "TRANSOM_SECRET_KEY": "k" * 64}


@pytest.fixture
def config(tmp_path):
    has_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    # A copy, so that a developer's own docker/.env is not read.
    file = shutil.copy(ROOT / "docker/compose.yaml", tmp_path)

    def read(**variables):
        command = [*compose, "--file", file, "config", "--format", "json"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)

    return read


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(config, missing):
    refused = config(**{name: value for name, value in SECRETS.items() if name != missing})

    assert refused.returncode != 0
    assert f"set {missing} in docker/.env" in refused.stderr


def test_every_service_has_a_health_check_and_only_the_server_is_published(config):
    services = json.loads(config(**SECRETS).stdout)["services"]

    assert {name for name, each in services.items() if each["healthcheck"]} == {"server", "worker", "postgres", "redis"}
    assert [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())] == [
        ("server", "127.0.0.1")
    ]


def test_its_commands_and_health_checks_work_as_plain_processes(config, team, tmp_path):
    services = json.loads(config(**SECRETS).stdout)["services"]
    server = Server(tmp_path, **team.environment)
    here = {
        "postgres://transom@postgres:5432/transom": team.database,
        "redis://redis:6379/0": team.redis.url,
        "0.0.0.0": "127.0.0.1",
        "8000": str(server.port),
        "$$": "$",
    }

    def local(text):
        pattern = "|".join(map(re.escape, here))
        return re.sub(pattern, lambda match: here[match[0]], text)

    def environment(name):
        given = {key: local(value) for key, value in services[name]["environment"].items()}
        return server.environment | given | {"TRANSOM_DATA_DIR": str(tmp_path / name)}

    def is_healthy(name):
        kind, *words = map(local, services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else [sys.executable, *words[1:]]
        return subprocess.run(command, env=environment(name), capture_output=True).returncode == 0

    assert not is_healthy("server")
    assert not is_healthy("worker")
    for name in ("server", "worker"):
        transom, *arguments = map(local, services[name]["command"])
        assert transom == "transom"
        process = subprocess.Popen([*server.command, *arguments], env=environment(name), stdout=subprocess.DEVNULL)
        team.members.append(SimpleNamespace(process=process, kill=process.kill))

    eventually(lambda: is_healthy("worker") and is_healthy("server"))

    agents = Agents(server.api())
    assert agents.packet(agents.hand_off())["delivery"] == "awaiting"
    assert metric(server, "transom_worker_up")
    for each in team.members:
        each.process.terminate()
    assert [each.process.wait(60) for each in team.members] == [0, 0]
