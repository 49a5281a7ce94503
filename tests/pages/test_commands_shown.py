import sys

import pytest

from dashboard.templatetags.transom import transom_command


@pytest.mark.parametrize(
    ("started_in", "on_path", "shown"),
    [("clone", False, ".venv/bin/transom"), ("clone", True, "transom"), ("elsewhere", False, "transom")],
)
def test_pages_spell_the_command_as_it_can_be_typed(tmp_path, monkeypatch, started_in, on_path, shown):
    scripts = tmp_path / "clone/.venv/bin"
    scripts.mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    (scripts / "transom").touch(0o755)
    monkeypatch.setattr(sys, "executable", str(scripts / "python"))
    monkeypatch.setenv("PATH", str(scripts if on_path else tmp_path))
    monkeypatch.chdir(tmp_path / started_in)

    assert transom_command() == shown
