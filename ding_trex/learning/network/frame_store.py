"""The demos' frames on a GPU, as bytes. A frame that several stacks contain is stored once."""

import hashlib

import numpy as np
import torch

from ding_trex.reward.encoder import Encoder
from ding_trex.reward.transitions import Transitions


class FrameStore:
    """The distinct channels of all `next_obs`, masked, and a table that assembles observations from them.

    Args:
        planes: (planes, height, width), in the demos' data type.
        plane_indices: (steps, channels): the planes of each step's `next_obs`, on the same device.
    """

    def __init__(self, planes: torch.Tensor, plane_indices: torch.Tensor) -> None:
        self.planes, self._plane_indices = planes, plane_indices

    @classmethod
    def from_transitions(
        cls, transitions: Transitions, encoder: Encoder, device: torch.device, max_bytes: int
    ) -> "FrameStore | None":
        """Deduplicate the frames, and copy them to a device.

        Args:
            transitions: Demos with image observations.
            encoder: Gives the mask.
            device: The device of the network.
            max_bytes: The limit on the size of the distinct frames.

        Returns:
            The store, or None if it would exceed `max_bytes`.
        """
        index_by_digest: dict[bytes, int] = {}
        blocks, plane_indices = [], []
        for steps in transitions.iterate_chunks():
            frames = encoder.apply_mask(transitions.get_next_obs(steps))
            planes = np.ascontiguousarray(frames).reshape(-1, *frames.shape[2:])
            known_count = len(index_by_digest)
            digests = (hashlib.sha256(plane).digest() for plane in planes)
            indices = np.array([index_by_digest.setdefault(digest, len(index_by_digest)) for digest in digests])
            if len(index_by_digest) * planes[0].nbytes > max_bytes:
                return None
            distinct, first_rows = np.unique(indices, return_index=True)
            blocks.append(torch.as_tensor(planes[first_rows[distinct >= known_count]]).to(device))
            plane_indices.append(indices.reshape(len(steps), -1))
        return cls(torch.cat(blocks), torch.as_tensor(np.concatenate(plane_indices)).to(device))

    def __getitem__(self, steps: np.ndarray) -> torch.Tensor:
        """Return the masked `next_obs` of an array of step indices, (steps, channels, height, width)."""
        return self.planes[self._plane_indices[torch.as_tensor(steps).to(self.planes.device)]]
