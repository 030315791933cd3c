"""Installs `configs/` as `ding_trex.configs`, and the start-up hook. The project's metadata is in pyproject.toml."""

from setuptools import Distribution, find_packages, setup


class DistributionWithEditableData(Distribution):
    """setuptools adds `data_files` to an editable wheel only if the distribution has a method named `has_data`."""

    has_data = Distribution.has_data_files


setup(
    distclass=DistributionWithEditableData,
    packages=[
        *find_packages(include=["ding_trex*"]),
        "ding_trex.configs",
        *(f"ding_trex.configs.{task}" for task in find_packages("configs")),
    ],
    package_dir={"ding_trex": "ding_trex", "ding_trex.configs": "configs"},
    package_data={"": ["*.npz", "*.html", "*.js", "*.css", "py.typed"]},
    # In a wheel, editable ones included, this path is the directory that is installed into site-packages.
    data_files=[("../purelib", ["ding_trex_startup.pth", "_ding_trex_startup.py"])],
)
