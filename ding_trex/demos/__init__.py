"""Demonstrations, their rankings and their file formats. This package imports neither torch nor DI-engine.

The modules at this level hold the data model and the native format. `importers/` has one module per other file format,
`layouts/` splits named arrays into episodes, and `tables/` parses CSV and Parquet.
"""

from ding_trex.demos.arrays import read_npz
from ding_trex.demos.episodes import RANKING_HINT, Demos, Shapes, format_shapes, get_shapes
from ding_trex.demos.external_ranking import BY_TIME, RANKING_KEYWORDS
from ding_trex.demos.features import select_features
from ding_trex.demos.importers.di_engine import DI_ENGINE_EPISODES_FILE
from ding_trex.demos.importers.rounds import ROUND_EPISODES_PATTERN, ROUND_LABELS_FILE
from ding_trex.demos.judgements import Judgement
from ding_trex.demos.load import load_demos
from ding_trex.demos.native import save_demos
from ding_trex.demos.ranking import EXPERT_SOURCE, SUCCESS_SOURCE, PairRanking, Ranking, ScoreRanking
from ding_trex.demos.summary import summarize_demos

__all__ = [
    "BY_TIME",
    "DI_ENGINE_EPISODES_FILE",
    "EXPERT_SOURCE",
    "RANKING_HINT",
    "RANKING_KEYWORDS",
    "ROUND_EPISODES_PATTERN",
    "ROUND_LABELS_FILE",
    "SUCCESS_SOURCE",
    "Demos",
    "Judgement",
    "PairRanking",
    "Ranking",
    "ScoreRanking",
    "Shapes",
    "format_shapes",
    "get_shapes",
    "load_demos",
    "read_npz",
    "save_demos",
    "select_features",
    "summarize_demos",
]
