"""T-REX (Brown et al., 2019): Adam on the Bradley-Terry loss of snippet pairs, with score = sum of r(next_obs)."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ding_trex.console import IntervalTimer, logger
from ding_trex.errors import TrexError
from ding_trex.learning.network.frame_store import FrameStore
from ding_trex.learning.network.loss import compute_ranking_loss
from ding_trex.learning.network.snippets import sample_snippets
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.networks import (
    NetworkComponent,
    NetworkFactory,
    OutputTransform,
    RewardNetwork,
    seed_global_generators,
)
from ding_trex.threads import limit_threads

_MAX_BATCH_PAIRS = 512
_MIN_UPDATES_PER_EPOCH = 8
_MAX_EVALUATED_STEPS = {"vector": 2048, "image": 512}  # per batch
_MAX_COVERED_STEPS = {"vector": 65_536, "image": 8192}  # per batch of the default size
_NORMALISATION_STEPS = {"vector": 8192, "image": 512}
_LOG_INTERVAL_SECONDS = 10
_MAX_OUTPUT_MEAN = 5  # standard deviations, which is half of the limit at which the output is clipped
_FRAME_MEMORY_FRACTION = 0.25  # of the GPU's free memory


class NetworkTrainer:
    """Trains an ensemble, in which each member holds out one cross-validation fold.

    Args:
        data: The demos.
        network_factory: Builds the untrained ensemble.
        output_transform: The transform of the reward. The loss uses the raw output.

    Attributes:
        module: The network, which is frozen except during `train`.
        component: The same network as a summand of a reward.
    """

    def __init__(self, data: TrainingData, network_factory: NetworkFactory, output_transform: OutputTransform) -> None:
        self._data, self._transitions, options = data, data.transitions, data.options
        self._rng = np.random.default_rng(data.seed)
        self._kind = "image" if data.layout.kind == "image" else "vector"
        network = network_factory(data.layout.encoded_shape, options, torch.Generator().manual_seed(data.seed))
        self.module = RewardNetwork(network, options.ensemble_size, output_transform)
        self.module.to("cuda" if options.cuda and torch.cuda.is_available() else "cpu")
        self._device = self.module.spread.device
        self.module.requires_grad_(False)
        self.component = NetworkComponent(data.encoder, self.module)
        self._frames: FrameStore | None = None
        if self._kind == "image" and self._device.type == "cuda":
            max_bytes = int(_FRAME_MEMORY_FRACTION * torch.cuda.mem_get_info(self._device)[0])
            self._frames = FrameStore.from_transitions(self._transitions, data.encoder, self._device, max_bytes)

    def train(self) -> list[float]:
        """Train for `update_per_collect` epochs on one sample of snippet pairs.

        Returns:
            The mean loss of each epoch.

        Raises:
            TrexError: The loss is not finite.
        """
        self.module.requires_grad_(True).train()
        with torch.enable_grad(), self._limit_threads(), seed_global_generators(self._data.seed, self._device):
            losses = self._run_epochs()
        self.module.requires_grad_(False).eval()
        return losses

    def normalise_output(self, *, centre: bool) -> None:
        """Give each member's output a standard deviation of 1 on the demos.

        Args:
            centre: Whether to also give it a mean of 0. Otherwise the mean is only limited, so that the output
                transform does not saturate.

        Raises:
            TrexError: An output is not finite.
        """
        with self._limit_threads():
            outputs = self._compute_raw_outputs(self._transitions.subsample_steps(_NORMALISATION_STEPS[self._kind]))
        _require_finite(outputs)
        self.module.spread.copy_(outputs.std(dim=1, keepdim=True, correction=0).clamp(min=1e-6))
        mean, max_mean = outputs.mean(dim=1, keepdim=True), _MAX_OUTPUT_MEAN * (not centre) * self.module.spread
        self.module.centre.copy_(mean - mean.clamp(-max_mean, max_mean))

    def compute_scores(self) -> np.ndarray:
        """Compute the predicted returns of the demos.

        Returns:
            (members, episodes).
        """
        with self._limit_threads():
            return self._transitions.sum_by_episode(lambda steps: self.module(self._encode(steps)).T.cpu().numpy()).T

    def sum_over_ranges(self, start: np.ndarray, stop: np.ndarray) -> Tensor:
        """Sum the raw outputs over ranges of steps, as differences of one cumulative sum.

        Each step is evaluated once. If the ranges cover too many steps, systematic sampling with a random offset gives
        unbiased estimates.

        Args:
            start: The first step of each range.
            stop: One more than the last step, in the same shape.

        Returns:
            (members, *start.shape).
        """
        covered = compute_range_union(start.ravel(), stop.ravel())
        stride = math.ceil(len(covered) / _MAX_EVALUATED_STEPS[self._kind])
        steps = covered[self._rng.integers(stride) :: stride]
        cumulative = pad(self._compute_raw_outputs(steps).cumsum(dim=1), (1, 0))
        low = torch.as_tensor(np.searchsorted(steps, start.ravel()), device=self._device)
        high = torch.as_tensor(np.searchsorted(steps, stop.ravel()), device=self._device)
        return stride * (cumulative.index_select(1, high) - cumulative.index_select(1, low)).view(-1, *start.shape)

    def _run_epochs(self) -> list[float]:
        data, options, rng = self._data, self._data.options, self._rng
        snippets = sample_snippets(self._transitions.step_counts, data.ranking, options, rng)
        episode_starts = self._transitions.starts[snippets.episodes]
        start, stop = snippets.start + episode_starts, snippets.stop + episode_starts
        masks = data.cross_validation.get_training_masks(options.ensemble_size)[:, snippets.episodes].all(axis=2)
        weights = torch.as_tensor(masks, dtype=torch.float32, device=self._device)
        strides = torch.as_tensor(snippets.stride, dtype=torch.float32, device=self._device)
        batch_size = min(options.batch_size or self._choose_batch_size(stop - start), len(snippets))
        # `learning_rate` is for one pair per update. Adam's equivalent rate grows with the root of the batch size.
        rate = options.learning_rate * math.sqrt(batch_size)
        optimizer = torch.optim.Adam(self.module.parameters(), rate, weight_decay=options.weight_decay, fused=True)
        epoch_losses, log_timer = [], IntervalTimer(_LOG_INTERVAL_SECONDS)
        batch_count, epoch_count = math.ceil(len(snippets) / batch_size), options.update_per_collect
        start_time = time.monotonic()
        for epoch in range(epoch_count):
            batch_losses = []
            for batch in np.array_split(rng.permutation(len(snippets)), batch_count):
                optimizer.zero_grad()
                with _use_deterministic_algorithms(self._device):
                    sums = self.sum_over_ranges(start[batch], stop[batch])
                    rows = torch.as_tensor(batch, device=self._device)
                    loss = compute_ranking_loss(sums / strides[rows, None], weights[:, rows])
                    loss.sum().backward()
                optimizer.step()
                batch_losses.append(loss.detach().mean())
                if log_timer.is_due():
                    progress = (epoch + len(batch_losses) / batch_count) / epoch_count
                    remaining_minutes = (time.monotonic() - start_time) * (1 / progress - 1) / 60
                    logger.info(
                        f"fitting: epoch {epoch + 1} of {epoch_count} (`update_per_collect`), loss "
                        f"{torch.stack(batch_losses).mean().item():.3f}, about {remaining_minutes:.1f} minutes left"
                    )
            losses = torch.stack(batch_losses)
            _require_finite(losses)
            epoch_losses.append(losses.mean().item())
        return epoch_losses

    def _limit_threads(self) -> AbstractContextManager[None]:
        return limit_threads(self._data.layout.encoded_shape)

    def _encode(self, steps: np.ndarray) -> Tensor:
        if self._frames:
            return self.component.standardise_frames(self._frames[steps])
        return self.component.encode(self._transitions.get_next_obs(steps))

    def _compute_raw_outputs(self, steps: np.ndarray) -> Tensor:
        return self.module.network(self._encode(steps))

    def _choose_batch_size(self, lengths: np.ndarray) -> int:
        """Return the largest size that gives several updates per epoch and a small sampling stride."""
        size = min(_MAX_BATCH_PAIRS, math.ceil(len(lengths) / _MIN_UPDATES_PER_EPOCH))
        max_steps = _MAX_COVERED_STEPS[self._kind]
        if len(self._transitions) <= max_steps:
            return size
        return max(1, min(size, int(max_steps / (2 * lengths.mean()))))


def compute_range_union(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """List the integers in the union of the ranges [start, stop).

    Args:
        start: (ranges,).
        stop: (ranges,), greater than `start`.

    Returns:
        Distinct integers in ascending order.
    """
    order = np.argsort(start)
    merged_stop = np.maximum.accumulate(stop[order])
    merged_start = np.maximum(start[order], np.concatenate([[0], merged_stop[:-1]]))
    counts = merged_stop - merged_start
    return np.repeat(merged_start - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


@contextmanager
def _use_deterministic_algorithms(device: torch.device) -> Iterator[None]:
    """CUDA reductions otherwise have a nondeterministic order, and a seed would not reproduce a fit."""
    previous_mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(max(previous_mode, int(device.type == "cuda")))
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)


def _require_finite(values: Tensor) -> None:
    if not torch.isfinite(values).all():
        raise TrexError("the fit diverged, and nothing was saved. Lower `learning_rate`.")
