"""The modelling constants of learning from successful demos."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExpertConfig:
    """Constants for the progress fit, the similarity fit, and the detection of successes in a ranking.

    Attributes:
        min_relative_range: A feature is constant if its range is below this fraction of the ranges' upper quartile.
        max_episodes: The maximum number of episodes that progress is fitted to.
        max_waypoints: The maximum number of waypoints of all episodes. A reward's time per step is proportional to it.
        phase_count: The number of consecutive parts of an episode that have their own metric.
        pooled_variance_weight: The fraction of a feature's residual variance over all phases that each phase's gets.
        residual_variance_floor: The variance that is added to each feature's, in squared half ranges.
        min_relative_speed: The lower bound on the speed that is the unit of distance,
            as a fraction of the fastest phase's.
        distance_costs: The candidates for the cost of leaving the demos, relative to following them, in ascending
            order.
        shortcut_tolerance: A low cost rewards shortcuts if its held-out accuracy is more than this below the best.
        max_direct_distance_cost: The highest cost for demos without detours, for which no cost rewards shortcuts.
        accuracy_tolerance: Such demos get the highest cost whose accuracy is within this of the best.
        fold_count: The maximum number of cross-validation folds.
        validation_points: The maximum number of observations of a held-out episode that are evaluated.
        min_goal_accuracy: The held-out accuracy from which the episodes have a goal.
        min_goal_efficiency: The held-out efficiency from which they have one, whatever the accuracy.
        min_goal_margin: The minimum shortfall of progress at which a termination is neither rewarded nor penalised.
        goal_margin_factor: That shortfall, as a multiple of the held-out episodes' median.
        min_pursuit_gain: The mean pursuit gain of the demos' own steps from which a run starts on the pursuit reward.
        step_pair_count: The number of pairs of steps in a similarity fit.
        weight_decay: The coefficient of its L2 penalty, beside the mean loss of a pair.
        positive_reward_fraction: The fraction of the other episodes' steps on which its reward must be positive.
        survival_margin: The factor by which its constant exceeds the smallest that achieves this.
        min_time_importance: The relative importance of the constants from which a reward only prefers speed.
        min_failure_fraction: The fraction of the episodes that must tie for the worst score in a sparse ranking.
        graded_success_count: The number of best episodes that are its successes, together with their ties.
        min_final_state_auc: The fraction of the pairs of a success and a failure in which the held-out success must end
            with more progress.
    """

    min_relative_range: float = 1e-3
    max_episodes: int = 48
    max_waypoints: int = 384
    phase_count: int = 4
    pooled_variance_weight: float = 0.1
    residual_variance_floor: float = 0.003
    min_relative_speed: float = 0.25
    distance_costs: tuple[float, ...] = (2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 20.0, 32.0)
    shortcut_tolerance: float = 0.005
    max_direct_distance_cost: float = 8.0
    accuracy_tolerance: float = 0.03
    fold_count: int = 5
    validation_points: int = 24
    min_goal_accuracy: float = 0.8
    min_goal_efficiency: float = 0.6
    min_goal_margin: float = 0.1
    goal_margin_factor: float = 3.0
    min_pursuit_gain: float = 0.4

    step_pair_count: int = 4000
    weight_decay: float = 0.1
    positive_reward_fraction: float = 0.9
    survival_margin: float = 1.25

    min_time_importance: float = 0.8
    min_failure_fraction: float = 0.5
    graded_success_count: int = 5
    min_final_state_auc: float = 0.9
