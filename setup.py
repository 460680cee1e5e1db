"""The layout that pyproject.toml cannot state: two top-level folders ship inside the package."""

from setuptools import find_namespace_packages, find_packages, setup

shipped = find_namespace_packages(include=["configs", "configs.*", "reproductions"])
setup(
    packages=[
        *find_packages(include=["batch_rl", "batch_rl.*"]),
        *(f"batch_rl.{name}" for name in shipped),
    ],
    package_dir={"batch_rl.configs": "configs", "batch_rl.reproductions": "reproductions"},
    package_data={"": ["*.gin", "*.toml"], "batch_rl": ["builtin/*.tape", "builtin/*/*"]},
)
