import pytest
from hypothesis import settings

from ding_trex import fit, save_demos
from tests import support

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def skip_config_formatting(monkeypatch):
    """Skip yapf, which takes half of a small run's time. Runs in subprocesses still call it."""
    monkeypatch.setattr("yapf.yapflib.yapf_api.FormatCode", lambda text, **_: (text, False))


@pytest.fixture(scope="session")
def point_files(tmp_path_factory):
    """A directory with demos of the point task, a copy with the ranking reversed, and a reward fitted to each."""
    directory, demos = tmp_path_factory.mktemp("point"), support.make_point_demos()
    for name, ranked in {"demos": demos, "reversed": demos.with_returns(-demos.returns)}.items():
        save_demos(ranked, directory / f"{name}.npz")
        fit(ranked, reward_form="linear").save(directory / f"{name}_reward")
    return directory
