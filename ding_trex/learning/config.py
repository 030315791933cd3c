"""The modelling constants of the estimator and of stacking. Each heuristic holds its own.

A cost is a negative log prior odds, in nats. An importance is a fraction of the summed absolute standardised
coefficients.
"""

from dataclasses import dataclass

SIGNIFICANT_LOG_BAYES_FACTOR = 3.0  # nats: odds of 20 to 1


@dataclass(frozen=True)
class LikelihoodConfig:
    """Label noise, and the dependence between pairs that share an episode."""

    score_noise_rate: float = 0.003
    """The label noise rate of a ranking by scores, and the lower bound of an estimated rate."""
    default_label_noise_rate: float = 0.1
    """The label noise rate of pairwise labels that are too few to estimate it."""
    max_label_noise_rate: float = 0.35
    """The upper bound of an estimated rate."""
    noise_estimation_labels_per_episode: float = 10
    """With more labels per episode, the rate is estimated."""
    max_independent_labels_per_episode: float = 4
    """Up to this many labels per episode count as independent."""
    tempering: float = 0.7
    """The factor on the loss of dependent pairs, which allows for model misspecification."""
    max_pair_weight: float = 0.8
    """The upper bound on the weight of a dependent pair, relative to an independent one."""


@dataclass(frozen=True)
class LibraryConfig:
    """The classification of features, the candidate terms, and their neighbours in local search."""

    max_related_features: int = 1024
    """With more features, no relations between them are considered, and each enters only by its value."""
    min_velocity_correlation: float = 0.9
    """The correlation with another feature's one-step difference that identifies a velocity."""
    min_relative_bandwidth: float = 0.4
    """The bandwidth of a high-bandwidth feature, relative to the 90th percentile over the features."""
    origin_tolerance: float = 0.1
    """Values within this many standard deviations of a feature's origin are rounded to it."""
    goal_drift_z_squared: float = 4.0
    """The squared z-score above which a common direction of movement shifts the goal estimate."""
    max_dissimilarity: float = 2.0
    """Features below this dissimilarity may be coordinates in one space."""
    max_features_for_all_pairs: int = 12
    """Up to this many non-binary features, non-adjacent ones are combined into vectors too."""
    max_features_for_fine_grid: int = 64
    """With more non-binary features, fewer centres are listed."""
    max_features_for_listed_differences: int = 25
    """With more features, local search proposes the vector differences that the library may have omitted."""
    ball_fractions: tuple[float, ...] = (0.03, 0.1, 0.3)
    """The fractions of the observations that candidate balls contain, in ascending order."""
    ring_fractions: tuple[float, ...] = (0.1, 0.3, 0.6)
    """The same for candidate rings."""
    proximity_fractions: tuple[float, ...] = (0.35, 0.6)
    """The fractions of the observations within the length scales of candidate proximities."""
    knot_quantiles: tuple[float, ...] = (0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97)
    """The quantiles of a feature that serve as centres and thresholds."""
    threshold_steepness: float = 5
    """The input scale of a threshold, per standard deviation."""
    centre_count: int = 8
    """The number of observations that serve as centres for each vector."""
    centre_shifts: tuple[float, ...] = (0.02, 0.06, 0.15, 0.4)
    """The steps by which local search moves a centre, in standard deviations."""
    width_factors: tuple[float, ...] = (1.03, 1.08, 1.25, 1.7)
    """The factors by which local search widens or narrows an indicator or a ring."""
    input_scale_factors: tuple[float, ...] = (0.6, 1.6)
    """The factors by which local search rescales one input."""
    max_refined_inputs: int = 3
    """The largest number of inputs of a term in local search."""


@dataclass(frozen=True)
class PriorConfig:
    """The costs that are added to a basis function's own `prior_costs`."""

    centre_cost: float = 3.0
    """For each centre that is fitted to the ranking."""
    coordinate_cost: float = 0.5
    """For each further coordinate of a vector."""
    atypical_cost: float = 2.0
    """For each violated convention, such as a vector of unrelated features."""
    max_coordinate_std_ratio: float = 4
    """The largest typical ratio between the standard deviations of one vector's coordinates."""
    goal_potential_cost: float = -0.5
    """The total cost of the potential towards the estimated goal. It is slightly more probable than not."""
    product_cost: float = 6.0
    """For a product, in addition to the costs of its factors."""
    dense_term_cost: float = 3.0
    """For a weighted sum over all features, in addition to the marginal likelihood's penalty for its weights."""


@dataclass(frozen=True)
class SearchConfig:
    """The budget of the search for sets of terms."""

    max_terms: int = 12
    """The largest model."""
    iteration_count: int = 9
    """The largest number of times that the library is screened."""
    min_iteration_count: int = 4
    """After this many iterations, a search ends with the first one that finds no better model."""
    pair_iterations: tuple[int, ...] = (1, 3)
    """The iterations, counted from 0, in which terms are also tried in pairs."""
    restart_count: int = 4
    """The number of leading iterations that also restart the search from the null model."""
    fold_restart_count: int = 2
    """The same, in a cross-validation fold."""
    max_restart_pairs: int = 20_000
    """With more pairs, even a partly hidden term is significant alone, so restarts and two-term moves are skipped."""
    max_initial_score_std: float = 6.0
    """The fit of an added term starts from scores with at most this standard deviation, in log-odds. With larger
    ones, the likelihood treats every misordered pair as label noise, and has no gradient towards the term."""
    min_improvement: float = 1.0
    """The gain in the log posterior, in nats, from which a model counts as better."""
    expansion_count: int = 14
    """The largest number of models that one best-first search expands."""
    max_failures: int = 3
    """A best-first search ends after this many consecutive expansions that find no better model."""
    fold_max_failures: int = 1
    """The same, in a cross-validation fold."""
    addition_count: int = 3
    """The number of additions that are fitted in one expansion."""
    min_estimated_gain: float = -5.0
    """Moves with a lower estimated log posterior, in nats and relative to the best model, are not fitted."""
    best_gain_fraction: float = 0.5
    """The fraction of the best move's estimated gain that is anticipated in that comparison."""
    screening_steps: int = 10_000
    """The number of steps from which screening estimates the feature sums."""
    min_screening_steps_per_episode: int = 16
    """The lower bound on that number, per episode."""
    shortlist_size: int = 20
    """The number of candidates that screening keeps for each move."""
    extension_input_count: int = 6
    """The number of inputs that local search tries as a further coordinate."""
    max_initial_terms: int = 400
    """The number of fixed terms, lowest cost first, that are always candidates."""
    max_pairwise_terms: int = 800
    """The number of terms, lowest cost first, that are also tried in pairs."""
    pair_first_count: int = 24
    """The number of candidates for the first term of a pair."""
    pair_swap_count: int = 3
    """The number of terms, most important first, that a pair may replace."""
    pair_count: int = 4
    """The number of pairs that are fitted in place of each term."""
    pair_cost_fraction: float = 0.5
    """The weight of costs in screening pairs and products.
    Without a main term, the score test finds about half of the evidence."""
    product_screening_steps: int = 6400
    """The number of steps from which screening estimates the sums of products."""
    max_fixed_factors: int = 40
    """The number of features, of distances, of proximities and of thresholds that may be the second factor."""
    supported_factor_count: int = 6
    """The number of terms that the ranking supports which, with their variants, may be the first factor."""
    max_features_for_all_products: int = 16
    """Up to this many features, each may be the first factor too."""
    product_shortlist_size: int = 8
    """The number of products that screening keeps for each move."""
    dense_feature_counts: range = range(4, 513)
    """The numbers of usable features for which dense terms are tried."""


@dataclass(frozen=True)
class AveragingConfig:
    """The truncation of the model average."""

    max_models: int = 100
    """The number of models in the average."""
    max_terms: int = 40
    """The number of terms that are kept."""
    min_importance: float = 0.002
    """Less important terms are dropped."""
    confident_probability: float = 0.95
    """The inclusion probability from which heuristics treat a term as established."""


@dataclass(frozen=True)
class EstimatorConfig:
    """All constants of `BayesianTermEstimator`."""

    likelihood: LikelihoodConfig = LikelihoodConfig()
    library: LibraryConfig = LibraryConfig()
    prior: PriorConfig = PriorConfig()
    search: SearchConfig = SearchConfig()
    averaging: AveragingConfig = AveragingConfig()


@dataclass(frozen=True)
class StackingConfig:
    """When a network is trained in addition to the formula."""

    sufficient_accuracy: float = 0.9
    """With this cross-validated accuracy of the formula, no network is tried."""
    random_feature_count: int = 96
    """The number of random features in the test that precedes training."""
