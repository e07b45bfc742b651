"""Names that TensorRT's C strings or Python's `str` cannot hold: those with a NUL, and those that are not UTF-8."""

from __future__ import annotations

import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from trtsharp._common.errors import ParseError


def escape_invalid_names(model: onnx.ModelProto) -> None:
    """Escape the invalid bytes of internal names. Raise `ParseError` for a name that callers have to use."""
    initializer_names = {tensor.name for tensor in model.graph.initializer}
    for role, values in (("input", model.graph.input), ("output", model.graph.output)):
        for index, value in enumerate(values):
            if not _is_valid(value.name) and (role == "output" or value.name not in initializer_names):
                raise ParseError(
                    f"{role} {index} has the name {value.name!r}, which is not UTF-8 text or has a NUL character; "
                    "rename it, or export or copy the model again"
                )
    _escape_strings(model)


def _is_valid(text: str | bytes) -> bool:
    # Protobuf returns bytes for a string field that is not UTF-8.
    return isinstance(text, str) and "\0" not in text


def _escape_text(text: str | bytes) -> str:
    return (text if isinstance(text, str) else text.decode(errors="backslashreplace")).replace("\0", "\\x00")


def _escape_strings(message: Message) -> None:
    for field, value in message.ListFields():
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for child in [value] if isinstance(value, Message) else value:
                _escape_strings(child)
        elif field.type == FieldDescriptor.TYPE_STRING:
            if isinstance(value, str | bytes):
                if not _is_valid(value):
                    setattr(message, field.name, _escape_text(value))
            elif not all(map(_is_valid, value)):
                value[:] = [_escape_text(text) for text in value]
