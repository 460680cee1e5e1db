"""The layout that pyproject.toml cannot state: the top-level configs ship inside the package."""

from setuptools import find_namespace_packages, find_packages, setup

configs = find_namespace_packages(include=["configs", "configs.*"])
setup(
    packages=[
        *find_packages(include=["batch_rl", "batch_rl.*"]),
        *(f"batch_rl.{name}" for name in configs),
    ],
    package_dir={"batch_rl.configs": "configs"},
    package_data={"": ["*.gin"]},
)
