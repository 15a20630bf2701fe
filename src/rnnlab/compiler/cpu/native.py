"""Compilation of LLVM IR to machine code, and loading of that code into this process."""

import ctypes
import functools
import threading
from collections.abc import Mapping

import llvmlite
import llvmlite.binding as llvm

from rnnlab.compiler.cache import compute_cache_key, load_or_compile
from rnnlab.compiler.cpu.targets import Target

# The loader maps code and constants separately, sometimes over 2 GiB apart, so addresses must not be relative.
CODEGEN_OPTIONS = {"opt": 2, "codemodel": "large", "jit": True}

_libraries_lock = threading.Lock()
# Libraries are never unloaded, because XLA executables hold their addresses.
_libraries: dict[str, llvm.ResourceTracker] = {}


def compute_kernel_key(source: str, target: Target) -> str:
    """Return a digest that changes whenever the machine code for `source` can change."""
    return compute_cache_key(source, target, CODEGEN_OPTIONS, llvmlite.__version__)


def create_target_machine(target: Target) -> llvm.TargetMachine:
    """Return LLVM's code generator for `target`."""
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, **CODEGEN_OPTIONS
    )


def compile_object_code(source: str, target: Target) -> bytes:
    """Compile the LLVM IR `source` to an object file."""
    machine = create_target_machine(target)
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    return machine.emit_object(module)


def get_object_code(source: str, target: Target) -> bytes:
    """Return the object file for `source` from the on-disk cache, compiling it if necessary."""
    return load_or_compile(compute_kernel_key(source, target), lambda: compile_object_code(source, target))


def load_function(
    source: str, target: Target, function_name: str, symbol_addresses: Mapping[str, int]
) -> ctypes.c_void_p:
    """Load `source` and return the address of a function. `symbol_addresses` resolves its external declarations."""
    key = compute_kernel_key(source, target)
    with _libraries_lock:
        if key not in _libraries:
            builder = llvm.JITLibraryBuilder().add_object_img(get_object_code(source, target))
            for symbol, address in symbol_addresses.items():
                builder.import_symbol(symbol, address)
            _libraries[key] = (
                builder.add_current_process().export_symbol(function_name).link(_get_linker(), key)
            )
        return ctypes.c_void_p(_libraries[key][function_name])


@functools.cache
def _get_linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler()
