"""Contracts as people keep them: YAML or JSON, one contract, a list, or several documents in a file."""

import io
import json
from typing import Any

from handoffs.protocol.contracts import Contract, read_contract
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.refusals import Refused

MAX_BYTES = 256 * 1024
_MAX_VALUES = 200_000


def read_contracts(source: bytes | str) -> list[Contract]:
    if len(source) > MAX_BYTES:
        raise Refused("limit_exceeded", f"A file of contracts is {MAX_BYTES // 1024} KiB at most.")
    found = [
        each for document in _documents(source) for each in (document if isinstance(document, list) else [document])
    ]
    if not found:
        raise Refused("invalid_contract", "There is no contract in it.")
    for body in found:
        if not isinstance(body, dict) or not {"name", "version"} <= body.keys():
            raise Refused(
                "invalid_contract", f"A contract needs a name and a version, and this has not: {brief(body, 80)}"
            )
    return [read_contract(body["name"], body["version"], body) for body in found]


def as_yaml(body: Json) -> str:
    from ruamel.yaml import YAML

    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.sort_base_mapping_type_on_output = False, False  # type: ignore[assignment]
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 110
    writer.dump(body, text)
    return text.getvalue()


def _documents(source: bytes | str) -> list[Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    class JsonConstructor(SafeConstructor):
        """A date in a schema is text, as it is in JSON."""

    JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = JsonConstructor
    try:
        documents = [each for each in reader.load_all(source) if each is not None]
        _check_size(documents)
        plain: list[Any] = json.loads(json.dumps(documents, allow_nan=False))
    except MarkedYAMLError as error:
        hint = ' Write * in quotes: "*".' if "alias" in (error.context or "") else ""
        mark = error.problem_mark
        raise Refused(
            "invalid_contract", f"Line {mark.line + 1}, column {mark.column + 1}: {brief(error.problem)}.{hint}"
        ) from None
    except (YAMLError, TypeError, ValueError, RecursionError) as error:
        raise Refused("invalid_contract", f"It cannot be read as YAML or JSON: {brief(str(error))}") from None
    return plain


def _check_size(documents: list[Any]) -> None:
    """Aliases can make a few lines stand for more values than there is memory for."""
    unvisited, count = list(documents), 0
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, dict | list):
            unvisited += value.values() if isinstance(value, dict) else value
            count += len(value)
            if count > _MAX_VALUES:
                raise Refused("limit_exceeded", f"Its aliases expand to more than {_MAX_VALUES:,} values.")
