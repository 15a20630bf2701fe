"""Byte offsets in the structures of xla/ffi/api/c_api.h, and calls of the functions that it declares."""

import enum

from rnnlab.compiler.cpu.llvm_value import Value
from rnnlab.compiler.cpu.targets import POINTER_BYTES

# XLA rejects a handler that declares a version whose layout it no longer supports.
API_MAJOR_VERSION = 0
API_MINOR_VERSION = 3

EXTENSION_METADATA_OFFSET = 24
BUFFER_DATA_OFFSET = 24
ARGUMENTS_HEADER_BYTES = 16  # every argument structure starts with its size and an extension pointer


class CallFrameOffset(enum.IntEnum):
    """Fields of `XLA_FFI_CallFrame`."""

    EXTENSION = 8
    API = 16
    CONTEXT = 24
    ARGUMENTS = 72
    RESULTS = 112
    FUTURE = 168


class MetadataOffset(enum.IntEnum):
    """Fields of `XLA_FFI_Metadata`."""

    MAJOR_VERSION = 24
    MINOR_VERSION = 28
    TRAITS = 32


class ApiFunction(enum.IntEnum):
    """Function pointers in `XLA_FFI_Api`."""

    DESTROY_ERROR = 64
    SCHEDULE_TASK = 136
    GET_THREAD_COUNT = 144
    CREATE_FUTURE = 152
    COMPLETE_FUTURE = 160


def emit_api_call(api: Value, api_function: ApiFunction, scratch: Value, *arguments: Value) -> Value:
    """Emit a call of an XLA function, with its argument structure in `scratch`. Return its error pointer."""
    function = api.function
    structure_size = function.make_index(ARGUMENTS_HEADER_BYTES + POINTER_BYTES * len(arguments))
    no_extension = function.make_index(0)
    for position, field in enumerate([structure_size, no_extension, *arguments]):
        scratch.add_offset(POINTER_BYTES * position).store(field)
    callee = api.add_offset(api_function).load("ptr")
    return function.emit_instruction(f"call ptr {callee.name}({scratch})", "ptr")
