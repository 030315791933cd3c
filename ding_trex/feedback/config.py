"""The modelling constants of active preference learning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedbackConfig:
    """Constants for query selection, refits, the schedule of rounds and reward rescaling.

    Attributes:
        label_noise_rate: The assumed probability of a wrong label, however large the score margin.
        max_candidate_pairs: The maximum number of pairs whose acquisition score is computed for one query.
        reuse_penalty: The weight, in the acquisition score's denominator, of each earlier query about either episode.
            The model does not explain all of an episode's score, so labels that share an episode are correlated.
        chance_preference_count: The number of strict preferences from which a fit that is not significant is reported
            as chance. Consistent labels nearly always pass the test before it.
        plateau_preference_count: The number of strict preferences from which an accuracy below the target is reported
            as unlikely to improve.
        min_undecided_count: The number of ties and skips from which the judge is told if they are most of the labels.
        min_refit_interval: The minimum number of new labels between two refits, for a non-interactive judge.
        refit_growth_fraction: The minimum number of new labels between two such refits, as a fraction of the labels
            in the last fit.
        first_validation_query: The number of labels from which a fit that is not significant gets validation queries,
            on pairs whose label it predicts with confidence.
        validation_query_interval: One in this many queries is then a validation query.
        queries_per_round: The target number of queries in a round.
        max_round_count: The maximum number of rounds after training has started.
        initial_query_fraction: The fraction of the label budget that is spent before training, if there is no ranking.
        last_round_step_fraction: The fraction of the step budget at which the last round is due. The remaining steps
            train the policy on the final reward.
        round_spacing_exponent: The exponent of the rounds' spacing. Above 1, rounds are denser early in training,
            when the policy changes fastest.
        min_start_states: The minimum number of start states for a round's rollouts.
        queries_per_start_state: The number of queries for which a round gets one more start state.
        max_start_states_per_sqrt_query: The limit on a round's start states, divided by the square root of its number
            of queries. The number of pairs grows with the square of the number of episodes.
        max_reward_scale: The largest factor by which a refitted reward is multiplied or divided. It keeps successive
            rescalings from shrinking or growing the reward without bound.
    """

    label_noise_rate: float = 0.08
    max_candidate_pairs: int = 1000
    reuse_penalty: float = 0.5

    chance_preference_count: int = 60
    plateau_preference_count: int = 150
    min_undecided_count: int = 15

    min_refit_interval: int = 25
    refit_growth_fraction: float = 0.2

    first_validation_query: int = 24
    validation_query_interval: int = 3

    queries_per_round: int = 16
    max_round_count: int = 12
    initial_query_fraction: float = 0.25
    last_round_step_fraction: float = 0.6
    round_spacing_exponent: float = 2.0
    min_start_states: int = 3
    queries_per_start_state: int = 3
    max_start_states_per_sqrt_query: float = 2.0

    max_reward_scale: float = 4.0


DEFAULT_FEEDBACK_CONFIG = FeedbackConfig()
