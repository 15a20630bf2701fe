"""Queries of JAX's default platform and local devices."""

import jax


def get_platform() -> str:
    """Return JAX's default platform: "cpu", "gpu" or "tpu". The first call initializes the back end."""
    return jax.default_backend()


def describe_devices() -> str:
    """Return the kind and number of the local devices, such as "cpu" or "4 × NVIDIA H100"."""
    devices = jax.local_devices()
    device_kind = devices[0].device_kind
    if len(devices) == 1:
        return device_kind
    return f"{len(devices)} × {device_kind}"
