"""Compile every model's kernels to H100 machine code. This requires JAX's CUDA packages, but no GPU.

Usage: JAX_PLATFORMS=cpu python -m experiments.gpu.compiling [model ...]
"""

import sys
from unittest import mock

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from experiments.gpu.values import MODEL_SPECS, PROBLEM_SIZES, build_test_problem

H100_TARGET_CONFIG = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: 80000000000 memory_bandwidth: 3350000000000
}
"""


def main() -> None:
    topology = get_topology_desc("H100", "cuda", target_config=H100_TARGET_CONFIG, topology="1x1x1")
    sharding = NamedSharding(Mesh(np.array(topology.devices), ("device",)), PartitionSpec())
    for model_spec in sys.argv[1:] or MODEL_SPECS:
        for size in PROBLEM_SIZES:
            problem = build_test_problem(model_spec, size)
            abstract_arguments = jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
                problem.arguments,
            )
            with mock.patch("jax.default_backend", lambda: "gpu"):
                executable = problem.compute_results.lower("fused", abstract_arguments).compile()
            hlo_text = executable.as_text() or ""
            kernel_count = hlo_text.count('custom_call_target="mosaic_gpu')
            print(f"{model_spec}, {size}: {kernel_count} kernels", flush=True)
            if kernel_count == 0:
                sys.exit(f"The compiled program of {model_spec} contains no Mosaic GPU kernel.")


if __name__ == "__main__":
    main()
