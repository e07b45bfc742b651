"""The plan format: a header laid out like TensorRT's, a JSON description, and the ONNX model."""

import json
import struct
import zlib
from dataclasses import asdict, fields

import onnx

from .program import EngineTensor, Program

MAGIC = b"ftrt"
# Magic, checksum, length of the description, total length, version.
HEADER = struct.Struct("<4sIQQ4s4x")


def write_plan(program: Program, version: list[int]) -> bytes:
    """Return the plan for a program."""
    description = {field.name: getattr(program, field.name) for field in fields(program) if field.name != "model"}
    text = json.dumps(description, default=asdict).encode()
    body = text + program.model.SerializeToString()
    return HEADER.pack(MAGIC, zlib.crc32(body), len(text), HEADER.size + len(body), bytes(version)) + body


def read_version(plan: bytes) -> list[int]:
    """Return the version that built a plan."""
    return list(HEADER.unpack_from(plan)[-1])


def read_plan(plan: bytes, version: list[int]) -> Program:
    """Return the program in a plan, or raise ValueError as TensorRT would log."""
    if len(plan) < HEADER.size or not plan.startswith(MAGIC):
        raise ValueError("Serialization assertion failed: Magic tag does not match")
    _, checksum, text_size, size, _ = HEADER.unpack_from(plan)
    if size != len(plan):
        raise ValueError(f"Serialization assertion failed: the header gives {size} bytes, the plan has {len(plan)}")
    body = plan[HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise ValueError("Serialization assertion failed: the plan is damaged")
    description = json.loads(body[:text_size])
    plan_version = read_version(plan)
    if plan_version != version and not (description["host_code"] and plan_version < version):
        current, other = (".".join(map(str, parts)) for parts in (version, plan_version))
        raise ValueError(f"Version tag does not match. Current Version: {current}, Serialized Engine Version: {other}")
    for group in ("inputs", "outputs", "debug_tensors"):
        description[group] = [EngineTensor(**tensor) for tensor in description[group]]
    return Program(onnx.load_model_from_string(body[text_size:]), **description)
