"""Pairwise preference labels as records that name episodes by id."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ding_trex.demos.ranking import PairRanking
from ding_trex.errors import TrexError


@dataclass(frozen=True)
class Judgement:
    """A preference label for two episodes. The constructor raises `TrexError` for an invalid outcome.

    Attributes:
        first: The id of the first episode.
        second: The id of the second episode.
        outcome: 1 if the second is better, 0 if the first is, and 0.5 for a tie.
        source: The name of the annotator. The learner weights each source separately.
    """

    first: str
    second: str
    outcome: float
    source: str = "judgements"

    def __post_init__(self) -> None:
        if self.outcome not in (0, 0.5, 1):
            raise TrexError(
                f"a judgement cannot have the outcome {self.outcome!r}. "
                "Use 1 if the second episode is better, 0 if the first is, and 0.5 for a tie."
            )


def convert_to_rankings(judgements: Iterable[Judgement], ids: Sequence[str]) -> Iterator[PairRanking]:
    """Group preference labels by source.

    Args:
        judgements: The labels.
        ids: The ids of all episodes, in order.

    Yields:
        One ranking per source.

    Raises:
        TrexError: A label names an id that is not in `ids`.
    """
    index_by_id = {episode_id: index for index, episode_id in enumerate(ids)}
    rows_by_source: dict[str, list[tuple[int, int, float]]] = {}
    for judgement in judgements:
        if unknown_ids := {judgement.first, judgement.second} - index_by_id.keys():
            raise TrexError(f"a judgement names the episode {unknown_ids.pop()!r}, which is not among `demos.ids`.")
        row = index_by_id[judgement.first], index_by_id[judgement.second], judgement.outcome
        rows_by_source.setdefault(judgement.source, []).append(row)
    for source, rows in rows_by_source.items():
        table = np.array(rows)
        yield PairRanking.from_outcomes(table[:, :2], table[:, 2], len(ids), source)


def convert_to_judgements(ranking: PairRanking, ids: Sequence[str]) -> Iterator[Judgement]:
    """List a ranking's preference labels.

    Args:
        ranking: The labels of one source.
        ids: The ids of all episodes, in order.

    Yields:
        The strict preferences, each with the better episode second, and then the ties.
    """
    for pairs, outcome in ((ranking.pairs, 1.0), (ranking.tied, 0.5)):
        yield from (Judgement(ids[first], ids[second], outcome, ranking.source) for first, second in pairs)
