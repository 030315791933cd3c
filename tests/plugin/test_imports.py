"""Import order, and the modules that must not import DI-engine."""

from tests.support import ROOT, run_program

CORE_PACKAGES = ("demos", "reward", "learning", "feedback", "runs", "rollout")
CORE_PROGRAM = """
import importlib, sys
import ding_trex, ding_trex.runs

demos = ding_trex.load_demos(sys.argv[1])
assert "torch" not in sys.modules
ding_trex.fit(demos, reward_form="linear").save("reward")
ding_trex.load_reward("reward").score(demos)
for module in sys.argv[2:]:
    importlib.import_module(module)
    assert "ding" not in sys.modules, module

import ding.entry, ding.utils
print(ding.utils.REWARD_MODEL_REGISTRY["trex"].__module__)
assert all(getattr(ding_trex, name) for name in ding_trex.__all__)
"""


def test_core_does_not_import_engine_and_later_import_registers_trex(point_files):
    paths = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("ding_trex/**/*.py"))
    modules = [".".join(path.parts).removesuffix(".__init__") for path in paths if path.parts[1] in CORE_PACKAGES]
    assert len(modules) > 20
    assert (
        run_program("python", "-c", CORE_PROGRAM, point_files / "demos.npz", *modules)
        == "ding_trex.plugin.reward_model\n"
    )


STARTUP_HOOK_PROGRAM = """
import sys
assert not {"ding_trex", "wrapt", "numpy"} & sys.modules.keys()
from ding.utils import REWARD_MODEL_REGISTRY
import ding.entry, gym
env = gym.make("Acrobot-v1")  # fails on NumPy 2 without the adaptation
env.reset(), env.step(0)
print(REWARD_MODEL_REGISTRY["trex"].__module__)
"""


def test_startup_hook_registers_trex_without_an_import_of_the_package():
    assert run_program("python", "-c", STARTUP_HOOK_PROGRAM) == "ding_trex.plugin.reward_model\n"


IMPORT_ORDER_PROGRAM = """
import importlib, os, sys
import gymnasium, pandas, tensorboardX, treetensor.torch  # imported once, before the forks

for modules in sys.argv[1:]:
    if os.fork() == 0:
        for module in modules.split():
            importlib.import_module(module)
        from ding.utils import REWARD_MODEL_REGISTRY, SERIAL_COLLECTOR_REGISTRY
        print(REWARD_MODEL_REGISTRY["trex"].__name__, SERIAL_COLLECTOR_REGISTRY["trex"].__name__, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, modules
"""


def test_trex_is_registered_in_any_import_order():
    orders = ["ding_trex.compat.frames", "ding_trex.collect.collector", "ding_trex.training.run", "ding ding_trex"]
    output = run_program("python", "-c", IMPORT_ORDER_PROGRAM, *orders)
    assert output.splitlines() == ["TrexRewardModel TrexCollector"] * len(orders)
