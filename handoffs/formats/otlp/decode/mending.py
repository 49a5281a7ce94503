"""Parsing protobuf whose text is not UTF-8, as when an SDK cuts a value in the middle of a character.

The library refuses the whole message for that. So it is read by a copy of the schema that has bytes for text.
"""

from functools import cache
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

M = TypeVar("M", bound=Message)

_Field = descriptor_pb2.FieldDescriptorProto


def parse(kind: type[M], data: bytes) -> M:
    """With U+FFFD in the place of bad bytes. Raises DecodeError."""
    try:
        return kind.FromString(data)
    except DecodeError:
        lenient = message_factory.GetMessageClass(_schema().FindMessageTypeByName(kind.DESCRIPTOR.full_name))
        message = lenient.FromString(data)
        _mend(message, kind.DESCRIPTOR)
        return kind.FromString(message.SerializeToString())


@cache
def _schema() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for field in (field for each in (message, *message.nested_type) for field in each.field):
                if field.type == _Field.TYPE_STRING:
                    field.type = _Field.TYPE_BYTES
        pool.Add(file)
    return pool


def _mend(message: Message, true_schema: Any) -> None:
    for field, value in message.ListFields():
        true_field = true_schema.fields_by_number[field.number]
        if true_field.message_type:
            for each in [value] if isinstance(value, Message) else value:
                _mend(each, true_field.message_type)
        elif true_field.type == _Field.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, _valid(value))
        elif true_field.type == _Field.TYPE_STRING:
            value[:] = [_valid(each) for each in value]


def _valid(text: bytes) -> bytes:
    return text.decode(errors="replace").encode()
