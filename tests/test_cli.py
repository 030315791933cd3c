"""The `ding-trex` commands that set up a task, record demos and fit rewards, and the errors of all commands."""

import csv
import io
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from ding_trex import load_demos, load_reward, runs, save_demos
from ding_trex.configs import lunarlander
from ding_trex.plugin.configs import launch, load_configs, with_true_reward
from ding_trex.training.rollout_runner import RolloutRunner
from tests.support import (
    LUNAR_LANDER_DIRECTORY,
    ROOT,
    make_point_config,
    make_point_demos,
    run_cli,
    run_program,
    write_config,
)


def test_init_copies_configs_without_overwriting():
    run_cli("init", "project")
    config = Path("project/lunarlander/lunarlander_trex_ppo_config.py")
    main, _ = load_configs(config)
    assert main.policy == load_configs(LUNAR_LANDER_DIRECTORY / config.name)[0].policy
    config.write_text("edited")
    assert "already exists" in run_cli("init", "project", code=2).stderr
    assert config.read_text() == "edited"


def test_init_configs_read_copied_demos_after_directory_is_moved():
    run_cli("init", "project")
    directory = Path("project").rename("moved").resolve()
    assert not [path for path in directory.rglob("*.py") if re.search(r"shipped\(", path.read_text())]
    config = directory / "cartpole/cartpole_trex_ppo_config.py"
    Path("derived.py").write_text(f"import runpy\nglobals().update(runpy.run_path({str(config)!r}))")
    for main in (load_configs(config)[0], load_configs(Path("derived.py"))[0], runpy.run_path(config)["main_config"]):
        assert main.reward_model.demos == str(directory / "cartpole/demos.npz")


def test_init_writes_config_for_env_id():
    assert run_cli("init", "project", "--env", "Acrobot-v1").stdout.strip() == "project/acrobot_v1_config.py"
    main, _ = load_configs(Path("project/acrobot_v1_config.py"))
    assert (main.env.env_id, main.reward_model.type) == ("Acrobot-v1", "trex")


def test_help_and_inspect_avoid_slow_imports():
    code = "import sys; from ding_trex.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    for arguments, slow_modules in (
        (["--help"], {"numpy"}),
        (["inspect", LUNAR_LANDER_DIRECTORY / "demos.npz"], {"torch", "ding", "pandas"}),
    ):
        assert not slow_modules & set(run_program("python", "-c", code, *arguments).split())


def test_explain_accepts_reward_or_run_directory():
    run = ROOT / "tests/stored/v1/run"
    formula = load_reward(run / runs.REWARD).explain()
    assert run_cli("explain", run).stdout == run_cli("explain", run / runs.REWARD).stdout == formula + "\n"


def test_inspect_bundled_demos_are_all_crashes():
    summary = json.loads(run_cli("inspect", LUNAR_LANDER_DIRECTORY / "demos.npz", "--json").stdout)
    assert (summary["episodes"], summary["terminated"], summary["pairs"]) == (108, 108, 108 * 107 // 2)
    assert summary["returns"]["max"] <= -50


def test_inspect_table_has_row_per_excluded_column():
    demos = make_point_demos()
    lines = ["episode,step,action,x,move"]
    for index in range(len(demos)):
        lines += [f"{index},{step},{step % 2},{x},{move}" for step, (x, move) in enumerate(demos.episode(index))]
    Path("log.csv").write_text("\n".join(lines))
    excluded_columns = json.loads(run_cli("inspect", "log.csv", "--json").stdout)["left_out"]
    rows = [re.split(r" {2,}", line) for line in run_cli("inspect", "log.csv").stdout.splitlines()]
    assert rows[0] == ["episodes", "30"]
    assert len(excluded_columns) > 1
    assert all(["left out", f"{column}: {reason}"] in rows for column, reason in excluded_columns.items())


def test_score_accepts_unranked_demos_and_escapes_ids(point_files):
    run_cli(
        "fit",
        point_files / "demos.npz",
        "--out",
        "r",
        "--seed",
        3,
        "--set",
        "learning_rate=1e-4",
        "--set",
        "ensemble_size=2",
    )
    options = load_reward("r").options
    assert (options.learning_rate, options.ensemble_size, load_reward("r").report.seed) == (1e-4, 2, 3)
    held_out = make_point_demos(seed=1)
    save_demos(held_out.replace(ranking=None, returns=None, names=("=1+1", *map(str, range(1, 30)))), "held_out.npz")
    rows = list(csv.DictReader(io.StringIO(run_cli("score", "r", "held_out.npz").stdout)))
    assert [row["episode"] for row in rows[:3]] == ["'=1+1", "1", "2"]
    assert spearmanr([float(row["predicted_return"]) for row in rows], held_out.returns).statistic > 0.95


def test_demos_from_new_demonstrator_respect_max_return():
    config = write_config("config.py", *make_point_config("ppo"))
    run_cli("demos", config, "--out", "d.npz", "--env-step", 600, "--stages", 3, "--episodes", 4, "--max-return", 1)
    demos = load_demos("d.npz")
    assert demos.checkpoints.tolist() == 4 * [0] + 4 * [1] + 4 * [2]
    assert demos.returns.max() <= 1
    np.testing.assert_allclose(demos.returns, [demos.episode(i)[1:, 0].sum() for i in range(12)], atol=1e-4)
    assert demos.terminated.tolist() == [demos.episode(i)[-1, 0] < -0.7 for i in range(12)]
    assert demos.clip.startswith(b"GIF")
    assert {path.name for path in Path().iterdir()} == {"config.py", "d.npz", "d.clips"}


def test_demos_from_existing_checkpoints_ranked_by_time():
    main, create = make_point_config("dqn")
    main.policy.learn.learner = dict(hook=dict(save_ckpt_after_iter=5))
    launch(*with_true_reward(main, create), 0, 200)
    config = write_config("config.py", main, create)
    run_cli("demos", config, "--checkpoints", "run", "--out", "d.npz", "--episodes", 2, "--rank-by", "time")
    checkpoint_count = len(runs.list_iteration_checkpoints(Path("run")))
    assert checkpoint_count > 2
    assert load_demos("d.npz").ranking.rank_scores.tolist() == np.repeat(2 * np.arange(checkpoint_count), 2).tolist()


def test_rollouts_are_distinct_on_dizoo_lunarlander():
    main, create = lunarlander.ppo()
    create.env = dict(type="lunarlander", import_names=["dizoo.box2d.lunarlander.envs.lunarlander_env"])
    assert len({episode.true_return for episode in RolloutRunner(main, create, 0).run(30, explore=False)}) == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect missing.npz", "missing.npz: cannot open it"),
        ("fit tied.npz --out r", "tied.npz: all 30 episodes are tied"),
        ("fit good.npz --out good.npz", "good.npz: already exists"),
        ("fit good.npz --out r --set snippets=3", "Did you mean `num_snippets`"),
        ("fit good.npz --out r --set num_snippets", "Write KEY=VALUE"),
        ("fit good.npz --out r --set demos=x", "unknown reward_model key `demos`"),
        ("fit good.npz --out r --set reward_form=state --set learning_rate=1e30", "diverged"),
        ("score . good.npz", "no reward.json"),
        ("evaluate .", "not a run"),
        ("evaluate . --score nowhere:score", "nowhere"),
        ("explain .", "no reward.json"),
        ("play .", "--video FILE"),
        ("export . --out r", "not a run"),
        ("init r --env Nowhere-v0", "Nowhere"),
        ("demos zero_reward.py --out r --env-step 64 --stages 1 --episodes 2", "gave no true reward"),
        ("report .", "no finished run"),
        ("demos good.npz --out r", "not a Python file"),
        ("demos plain.py --out r --checkpoints .", "no checkpoints"),
        ("compare plain.py --out r", "not a T-REX config"),
        ("compare plain.py --out r --seeds 0-2", "cannot parse --seeds"),
    ],
)
def test_invalid_input_exits_with_status_2_and_writes_nothing(arguments, message):
    save_demos(make_point_demos(), "good.npz")
    save_demos(make_point_demos().with_returns(np.zeros(30)), "tied.npz")
    write_config("plain.py", *make_point_config("ppo"))
    write_config("zero_reward.py", *make_point_config("ppo", "zero"))
    result = run_cli(*arguments.split(), code=2)
    assert message in result.stderr
    assert not result.stdout
    assert not Path("r").exists()
