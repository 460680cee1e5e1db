"""Versions of the software that makes a run."""

import importlib.metadata
import platform

import batch_rl

_PACKAGES = (
    "tensorflow",
    "jax",
    "keras",
    "numpy",
    "ale-py",
    "gymnasium",
    "gin-config",
    "dopamine-rl",
)


def software() -> dict[str, str]:
    found = {
        package: distribution.version
        for package in _PACKAGES
        for distribution in importlib.metadata.distributions(name=package)
    }
    return {
        "batch_rl": batch_rl.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        **found,
    }
