"""The layout that pyproject.toml cannot state: the top-level configs ship inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["batch_rl", "batch_rl.*"]), "batch_rl.configs"],
    package_dir={"batch_rl.configs": "configs"},
    package_data={"batch_rl.configs": ["*.gin", "*/*.gin"]},
)
