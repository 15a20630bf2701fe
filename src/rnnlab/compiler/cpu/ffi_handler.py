"""The XLA FFI handler of a kernel, which runs without the GIL and distributes its tasks over idle cores.

The calling thread runs tasks itself, and schedules further workers on XLA's thread pool. No thread waits, so the pool
cannot deadlock: the worker that finishes the last task completes a future. Another worker may start after that, so the
job's state is on the heap and is reference-counted.
"""

import ctypes
import enum
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from rnnlab.compiler.cpu import native
from rnnlab.compiler.cpu.llvm_builder import FunctionBuilder, ModuleBuilder
from rnnlab.compiler.cpu.llvm_value import Value
from rnnlab.compiler.cpu.targets import POINTER_BYTES, Target
from rnnlab.compiler.cpu.xla_abi import (
    API_MAJOR_VERSION,
    API_MINOR_VERSION,
    ARGUMENTS_HEADER_BYTES,
    BUFFER_DATA_OFFSET,
    EXTENSION_METADATA_OFFSET,
    ApiFunction,
    CallFrameOffset,
    MetadataOffset,
    emit_api_call,
)
from rnnlab.compiler.signature import KernelSignature

THREAD_LIMIT_OFFSET = 4  # in the launch parameters, which are the kernel's first argument
SCRATCH_VARIABLE_OFFSET = 48  # in a function's stack scratch space, after the largest argument structure
CONCURRENCY_DECAY_CALLS = 32  # the estimate of concurrent runs falls by 1 in this many kernel calls

X86_FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of MXCSR
AARCH64_FLUSH_DENORMALS = 1 << 24  # the FZ bit of FPCR

COUNTERS_SYMBOL = "rnnlab_counters"
MALLOC_SYMBOL = "rnnlab_malloc"
FREE_SYMBOL = "rnnlab_free"
EXTERNAL_DECLARATIONS = (
    f"@{COUNTERS_SYMBOL} = external global i64",
    f"declare ptr @{MALLOC_SYMBOL}(i64)",
    f"declare void @{FREE_SYMBOL}(ptr)",
)

# Shared by all kernels: the active kernel count, then its decaying maximum times CONCURRENCY_DECAY_CALLS.
_concurrency_counters = (ctypes.c_int64 * 2)()


class JobOffset(enum.IntEnum):
    """Fields of the heap structure that the workers of one call share."""

    NEXT_TASK_INDEX = 0
    COMPLETED_TASK_COUNT = 8
    REFERENCE_COUNT = 16
    API = 24
    FUTURE = 32
    BUFFER_TABLE = 40


def register_handler(module: ModuleBuilder, handler_name: str, target: Target) -> str:
    """Load `module`, register its handler with XLA, and return the name of the FFI target.

    The name changes with the code, because JAX's persistent compilation cache identifies a custom call by its name.
    """
    source = str(module)
    symbol_addresses = {
        COUNTERS_SYMBOL: ctypes.addressof(_concurrency_counters),
        MALLOC_SYMBOL: _get_function_address("PyMem_RawMalloc"),
        FREE_SYMBOL: _get_function_address("PyMem_RawFree"),
    }
    handler = native.load_function(source, target, handler_name, symbol_addresses)
    ffi_target_name = f"rnnlab_{native.compute_kernel_key(source, target)}"
    jax.ffi.register_ffi_target(ffi_target_name, jax.ffi.pycapsule(handler))
    return ffi_target_name


def _get_function_address(python_api_name: str) -> int:
    address = ctypes.cast(getattr(ctypes.pythonapi, python_api_name), ctypes.c_void_p).value
    assert address is not None
    return address


def define_handler(
    module: ModuleBuilder, target: Target, task_name: str, task_count: int, signature: KernelSignature
) -> str:
    """Define a handler that calls `task_name(buffer_table, index)` for each of the tasks, and return its name."""
    for declaration in EXTERNAL_DECLARATIONS:
        module.add_declaration(declaration)
    worker_name = _define_worker(module, target, task_name, task_count)

    function = FunctionBuilder(module)
    null = function.make_pointer("null")
    frame = function.add_parameter("ptr")
    extension = frame.add_offset(CallFrameOffset.EXTENSION).load("ptr")
    api = frame.add_offset(CallFrameOffset.API).load("ptr")
    context = frame.add_offset(CallFrameOffset.CONTEXT).load("ptr")
    scratch = _emit_scratch_allocation(function)
    with function.emit_if(extension.is_not_equal(null)):  # XLA is querying the handler's metadata
        _emit_metadata(function, extension)
        function.emit_statement(f"ret {null}")

    job_bytes = JobOffset.BUFFER_TABLE + POINTER_BYTES * len(signature.buffers)
    job = function.emit_call(MALLOC_SYMBOL, [function.make_index(job_bytes)], "ptr")
    argument_count = len(signature.arguments)
    _emit_buffer_table(frame, CallFrameOffset.ARGUMENTS, argument_count, job, first_position=0)
    _emit_buffer_table(
        frame, CallFrameOffset.RESULTS, len(signature.results), job, first_position=argument_count
    )

    worker_count = _emit_worker_count(api, context, scratch, job)
    job.add_offset(JobOffset.NEXT_TASK_INDEX).store(function.make_index(0))
    job.add_offset(JobOffset.COMPLETED_TASK_COUNT).store(function.make_index(0))
    job.add_offset(JobOffset.REFERENCE_COUNT).store(worker_count)
    job.add_offset(JobOffset.API).store(api)
    job.add_offset(JobOffset.FUTURE).store(null)
    with function.emit_if(worker_count > 1):
        emit_api_call(api, ApiFunction.CREATE_FUTURE, scratch, null)
        future = scratch.add_offset(ARGUMENTS_HEADER_BYTES).load("ptr")
        job.add_offset(JobOffset.FUTURE).store(future)
        frame.add_offset(CallFrameOffset.FUTURE).store(future)
        worker = function.make_pointer(f"@{worker_name}")
        function.emit_loop(
            worker_count - 1,
            lambda _: emit_api_call(api, ApiFunction.SCHEDULE_TASK, scratch, context, worker, job),
        )
    function.emit_call(worker_name, [job])
    return module.define_function(function, "handler", return_value=null)


def _emit_scratch_allocation(function: FunctionBuilder) -> Value:
    return function.emit_instruction("alloca [8 x i64]", "ptr")


def _emit_metadata(function: FunctionBuilder, extension: Value) -> None:
    metadata = extension.add_offset(EXTENSION_METADATA_OFFSET).load("ptr")
    metadata.add_offset(MetadataOffset.MAJOR_VERSION).store(function.make_constant(API_MAJOR_VERSION, "i32"))
    metadata.add_offset(MetadataOffset.MINOR_VERSION).store(function.make_constant(API_MINOR_VERSION, "i32"))
    metadata.add_offset(MetadataOffset.TRAITS).store(function.make_constant(0, "i32"))


def _emit_buffer_table(
    frame: Value, field: CallFrameOffset, count: int, job: Value, first_position: int
) -> None:
    """Copy the data pointers of the `count` buffers in a field of the call frame to the job's buffer table."""
    buffers = frame.add_offset(field).load("ptr")
    table = job.add_offset(JobOffset.BUFFER_TABLE + POINTER_BYTES * first_position)

    def copy_data_pointer(index: Value) -> None:
        offset = index * POINTER_BYTES
        table_entry = table.add_offset(offset)
        buffer = buffers.add_offset(offset).load("ptr")
        table_entry.store(buffer.add_offset(BUFFER_DATA_OFFSET).load("ptr"))

    frame.function.emit_loop(count, copy_data_pointer)


def _emit_worker_count(api: Value, context: Value, scratch: Value, job: Value) -> Value:
    """Emit the number of worker threads for this call, from 1 to the thread limit in the launch parameters."""
    function = api.function
    pool_size = scratch.add_offset(SCRATCH_VARIABLE_OFFSET)
    pool_size.store(function.make_index(1))
    error = emit_api_call(api, ApiFunction.GET_THREAD_COUNT, scratch, context, pool_size)
    with function.emit_if(error.is_not_equal(function.make_pointer("null"))):  # there is no thread pool
        emit_api_call(api, ApiFunction.DESTROY_ERROR, scratch, error)
    launch_parameters = job.add_offset(JobOffset.BUFFER_TABLE).load("ptr")
    thread_limit = launch_parameters.add_offset(THREAD_LIMIT_OFFSET).load("i32").cast("sext", "i64")
    available_threads = pool_size.load("i64") / _emit_concurrency_estimate(function)
    return available_threads.call_intrinsic("smin", thread_limit).call_intrinsic("smax", 1)


def _emit_concurrency_estimate(function: FunctionBuilder) -> Value:
    """Increment the active kernel count, and emit its recent maximum.

    The maximum decays slowly, because the other runs of a sweep occupy their cores between kernel calls too.
    """
    counters = function.make_pointer(f"@{COUNTERS_SYMBOL}")
    active_kernel_count = counters.fetch_add(1) + 1
    maximum_address = counters.add_offset(8)
    decayed_maximum = maximum_address.fetch_add(0) - 1
    scaled_count = active_kernel_count * CONCURRENCY_DECAY_CALLS + (CONCURRENCY_DECAY_CALLS - 1)
    scaled_maximum = decayed_maximum.call_intrinsic("smax", scaled_count)
    function.emit_instruction(f"atomicrmw xchg {maximum_address}, {scaled_maximum} monotonic", "i64")
    return scaled_maximum / CONCURRENCY_DECAY_CALLS


def _define_worker(module: ModuleBuilder, target: Target, task_name: str, task_count: int) -> str:
    """Define `worker(job)`, which runs pending tasks until none remains, and return its name."""
    function = FunctionBuilder(module)
    job = function.add_parameter("ptr")
    scratch = _emit_scratch_allocation(function)
    api = job.add_offset(JobOffset.API).load("ptr")
    future = job.add_offset(JobOffset.FUTURE).load("ptr")
    last_task_flag = scratch.add_offset(SCRATCH_VARIABLE_OFFSET)
    last_task_flag.store(function.make_constant(0, "i1"))

    def run_next_task(_: Value) -> None:
        task_index = job.add_offset(JobOffset.NEXT_TASK_INDEX).fetch_add(1)
        with function.emit_if(task_index < task_count):
            function.emit_call(task_name, [job.add_offset(JobOffset.BUFFER_TABLE), task_index])
            previous_completed_count = job.add_offset(JobOffset.COMPLETED_TASK_COUNT).fetch_add(1)
            last_task_flag.store(previous_completed_count.is_equal(task_count - 1))

    with _flush_denormals(function, target, scratch):
        function.emit_loop(task_count, run_next_task)
    with function.emit_if(job.add_offset(JobOffset.REFERENCE_COUNT).fetch_add(-1).is_equal(1)):
        function.emit_call(FREE_SYMBOL, [job])
    with function.emit_if(last_task_flag.load("i1")):
        function.make_pointer(f"@{COUNTERS_SYMBOL}").fetch_add(-1)
        with function.emit_if(future.is_not_equal(function.make_pointer("null"))):
            emit_api_call(api, ApiFunction.COMPLETE_FUTURE, scratch, future)
    return module.define_function(function, "worker")


@contextmanager
def _flush_denormals(function: FunctionBuilder, target: Target, scratch: Value) -> Iterator[None]:
    """Flush denormals to zero, as XLA does, in the code emitted inside the `with` block.

    A vanishing gradient consists of denormals, on which some processors are 100 times slower.
    """
    if target.is_x86:
        function.emit_call("llvm.x86.sse.stmxcsr", [scratch])
        saved_mode = scratch.load("i32")
        flush_flags = X86_FLUSH_DENORMALS
    else:
        saved_mode = function.emit_call("llvm.aarch64.get.fpcr", [], "i64")
        flush_flags = AARCH64_FLUSH_DENORMALS

    def set_mode(mode: Value) -> None:
        scratch.store(mode)
        if target.is_x86:
            function.emit_call("llvm.x86.sse.ldmxcsr", [scratch])
        else:
            function.emit_call("llvm.aarch64.set.fpcr", [mode])

    set_mode(saved_mode | flush_flags)
    yield
    set_mode(saved_mode)
