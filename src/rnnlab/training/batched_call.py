"""One compiled function called for several runs: sequentially, or under `vmap` across all local devices."""

import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rnnlab.utils.jit import get_fast_compile_options
from rnnlab.utils.pytrees import PyTree

R = TypeVar("R")
Arguments = tuple[PyTree, ...]

RUN_AXIS = "runs"


class BatchedFunction(Generic[R]):
    """`function(*run_arguments, *shared_arguments)`, compiled once for each argument signature. Thread-safe."""

    def __init__(self, function: Callable[..., R], vmap_size: int, fast_compile: bool = False) -> None:
        """Wrap `function` without compiling it.

        Args:
            function: A pure function, or a `functools.partial` of one.
            vmap_size: The number of runs under one `vmap`. With 1, runs are computed sequentially.
            fast_compile: Optimize for compilation time rather than execution time.
        """
        self._vmap_size = vmap_size
        self._compiler_options: dict[str, Any] = get_fast_compile_options() if fast_compile else {}
        self._locks: dict[Hashable, threading.Lock] = {}
        self._executables: dict[Hashable, jax.stages.Compiled] = {}

        def call_function(run_arguments: Arguments, shared_arguments: Arguments) -> R:
            return function(*run_arguments, *shared_arguments)

        call_function.__name__ = getattr(function, "func", function).__name__  # shown in profiles and logs
        self._jitted_function = (
            jax.jit(call_function) if vmap_size == 1 else _shard_runs(call_function, vmap_size)
        )

    def get_executable(self, run_arguments: Arguments, shared_arguments: Arguments) -> jax.stages.Compiled:
        """Return the executable for one run's arguments or their shapes, compiling it on first use."""
        leaves, treedef = jax.tree.flatten((run_arguments, shared_arguments))
        signature = (treedef, *(leaf.shape for leaf in leaves))
        with self._locks.setdefault(signature, threading.Lock()):
            if signature not in self._executables:
                run_axis = (self._vmap_size,) if self._vmap_size > 1 else ()
                lowered_function = self._jitted_function.lower(
                    _make_abstract_tree(run_arguments, run_axis), _make_abstract_tree(shared_arguments, ())
                )
                self._executables[signature] = lowered_function.compile(self._compiler_options)
        return self._executables[signature]

    def __call__(self, arguments_by_run: Sequence[Arguments], *shared_arguments: PyTree) -> list[R]:
        """Return the function's result for each run. With a `vmap`, there may be up to `vmap_size` runs."""
        executable = self.get_executable(arguments_by_run[0], shared_arguments)
        if self._vmap_size == 1:
            return [executable(run_arguments, shared_arguments) for run_arguments in arguments_by_run]
        run_count = len(arguments_by_run)
        padding = [arguments_by_run[0]] * (self._vmap_size - run_count)
        stacked_arguments = jax.tree.map(lambda *leaves: np.stack(leaves), *arguments_by_run, *padding)
        results = jax.device_get(executable(stacked_arguments, shared_arguments))
        # The ellipsis keeps scalars as arrays of rank 0.
        return [jax.tree.map(operator.itemgetter((index, ...)), results) for index in range(run_count)]


def _shard_runs(function: Callable[[Arguments, Arguments], PyTree], vmap_size: int) -> jax.stages.Wrapped:
    """Map `function` over its first argument, on the largest number of devices that divides `vmap_size`."""
    devices = jax.local_devices()
    device_count = max(count for count in range(1, len(devices) + 1) if vmap_size % count == 0)
    mesh = Mesh(np.array(devices[:device_count]), (RUN_AXIS,))
    sharded_spec = PartitionSpec(RUN_AXIS)
    replicated_spec = PartitionSpec()
    # With shard_map each device loops over its own runs, and never synchronizes with the others.
    mapped_function = jax.shard_map(
        jax.vmap(function, (0, None)),
        mesh=mesh,
        in_specs=(sharded_spec, replicated_spec),
        out_specs=sharded_spec,
        check_vma=False,
    )
    return jax.jit(
        mapped_function,
        in_shardings=(NamedSharding(mesh, sharded_spec), NamedSharding(mesh, replicated_spec)),
    )


def _make_abstract_tree(tree: PyTree, leading_shape: tuple[int, ...]) -> PyTree:
    def make_abstract_leaf(leaf: jax.Array | jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leading_shape + leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype))

    return jax.tree.map(make_abstract_leaf, tree)
