"""The worker and the relay trust the same Redis servers, and REDIS_URL alone says which to use."""

import subprocess

import pytest

from tests.operations.team import metric
from tests.support.server import eventually, free_port
from tests.support.services import is_listening, program


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The port of a Redis whose certificate is self-signed and names only 127.0.0.1, and that certificate."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    subject = "-subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    making = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate {subject}"
    subprocess.run([program("openssl"), *making.split()], cwd=folder, check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file certificate --tls-key-file key"
    command = [program("redis-server"), *options.split(), "--tls-auth-clients", "no", "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as redis:
        try:
            eventually(lambda: is_listening(port))
            yield port, folder / "certificate"
        finally:
            redis.kill()


def test_a_trusted_certificate_works_and_celerys_own_variable_is_ignored_aloud(tls, team):
    url = f"rediss://127.0.0.1:{tls[0]}/0?ssl_ca_certs={tls[1]}"
    (server,) = team.servers(1, REDIS_URL=url, CELERY_BROKER_URL=f"redis://127.0.0.1:{free_port()}/0")
    worker = team.worker()

    eventually(lambda: metric(server, "transom_worker_up") and metric(server, "transom_redis_up"))
    assert "CELERY_BROKER_URL is ignored" in worker.log.read_text()

    server.environment["REDIS_URL"] = f"{url}&ssl_cert_reqs=require"
    mistyped = server.run("worker", check=False)
    assert mistyped.returncode and "ssl_cert_reqs in REDIS_URL must be" in mistyped.stderr


@pytest.mark.parametrize("address", ["127.0.0.1:{port}/0", "localhost:{port}/0?ssl_ca_certs={certificate}"])
def test_an_unknown_or_misnamed_certificate_is_refused(tls, team, address):
    (server,) = team.servers(1, REDIS_URL="rediss://" + address.format(port=tls[0], certificate=tls[1]))
    worker = team.worker()

    eventually(lambda: all("certificate verify failed" in each.log.read_text() for each in (worker, server)))
    assert not metric(server, "transom_worker_up")
