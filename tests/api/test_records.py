from urllib.parse import quote

import pytest


@pytest.mark.parametrize("safe", ["", "/"])
def test_a_records_key_may_have_its_slash_encoded(server, safe):
    _, api = server.new_project()
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "invoke_agent clerk", "startTimeUnixNano": "1"}
    span["attributes"] = [{"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_agent"}}]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    api.post("/v1/traces", export, {"Content-Type": "application/json"})
    key = f"{span['traceId']}/{span['spanId']}"

    assert api.read(f"records/{quote(key, safe=safe)}")["key"] == key
