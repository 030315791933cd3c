"""Recording of a final policy's episodes, as a video or as unranked demos with clips."""

from collections.abc import Sequence
from pathlib import Path

from ding_trex import clips, runs
from ding_trex.demos import Demos, save_demos
from ding_trex.errors import TrexError
from ding_trex.files import require_unused_path
from ding_trex.rollout import Episode, convert_to_demos
from ding_trex.runs.rewards import load_run_reward
from ding_trex.training.rollout_runner import RolloutRunner


def record_episodes(
    run: Path,
    episode_count: int,
    demos_path: Path | None,
    video_path: Path | None,
    *,
    seed: int = 0,
    explore: bool = False,
) -> list[str]:
    """Roll out a run's final policy, and save the episodes.

    Args:
        run: The directory of a finished run.
        episode_count: The number of episodes.
        demos_path: The `.npz` file to create for unranked demos, if any. Their clips are saved beside it.
        video_path: The `.mp4` or `.webm` file to create for a video of all episodes, if any.
        seed: The seed from which the episodes' environment seeds are sampled.
        explore: Sample actions as in training. By default the policy acts as in evaluation.

    Returns:
        One line of text for each file that was written.

    Raises:
        TrexError: An output path exists, the video format is unknown, `run` is not a finished run, or a video was
            requested from an environment that does not render.
    """
    if demos_path:
        require_unused_demo_paths(demos_path)
    if video_path:
        require_unused_path(video_path)
        clips.get_video_format(video_path)
    runner = RolloutRunner.from_run(run, seed)
    episodes = runner.run(1, explore=explore, record=True)
    can_render = bool(episodes[0].clip)
    if video_path and not can_render:
        raise TrexError(
            f"{run}: its environment renders no frames. A video needs the env type `trex_gym` and the render mode "
            "'rgb_array'. Without a display, MuJoCo also needs MUJOCO_GL=egl or MUJOCO_GL=osmesa."
        )
    episodes += runner.run(episode_count - 1, explore=explore, record=can_render)
    lines = []
    if demos_path:
        feature_names = load_run_reward(run).feature_names if (run / runs.REWARD).is_dir() else None
        demos = convert_to_demos(episodes, feature_names=feature_names)
        lines.append(save_demos_with_clips(demos, episodes, demos_path))
    if video_path:
        clips.save_video((episode.clip for episode in episodes if episode.clip), video_path)
        lines.append(f"{video_path}: {len(episodes)} episodes")
    return lines


def require_unused_demo_paths(demos_path: Path) -> None:
    """Check that `save_demos_with_clips` would overwrite nothing.

    Args:
        demos_path: The `.npz` file to create.

    Raises:
        TrexError: The file or its clip directory exists.
    """
    require_unused_path(demos_path)
    require_unused_path(clips.get_clip_directory(demos_path))


def save_demos_with_clips(demos: Demos, episodes: Sequence[Episode], demos_path: Path) -> str:
    """Save demos, and their clips in a directory beside them.

    Args:
        demos: The demos to save.
        episodes: The same episodes, in the same order, with any clips that were recorded.
        demos_path: The `.npz` file to create.

    Returns:
        One line of text that states what was written.

    Raises:
        TrexError: `demos_path` exists.
    """
    save_demos(demos, demos_path)
    clips.save_clips([episode.clip for episode in episodes], demos_path)
    clip_directory = clips.get_clip_directory(demos_path)
    clip_status = f"clips in {clip_directory}" if clip_directory.exists() else "no clips"
    return f"{demos_path}: {len(demos)} episodes, {clip_status}"
