"""One-regressor dynamics models, fitted by least squares through the origin.

For feature j and regressor z, the model is next_obs[j] - obs[j] = b * z, with b = sum(z * change) / sum(z ** 2).
A regressor is another feature before, after or in the middle of the step, or a product of two mid-step features.
"""

from collections.abc import Sequence

import numpy as np

_MAX_FEATURES_FOR_PRODUCTS = 48
_COEFFICIENT_RTOL = 0.6  # noise in a regressor attenuates its coefficient
_OUTLIER_MARGIN = 3  # in ranges of the feature
_JUMP_QUANTILE = 0.95  # larger changes are discontinuities, such as an angle that wraps or a goal that is resampled
_MIN_CHANGING_FRACTION = 0.5  # of steps, for a feature to be modelled
_RANGE_QUANTILES = (0.01, 0.99)
_EPSILON = 1e-300


class DynamicsRegression:
    """All one-regressor models of each feature's change. The residual is the fraction of its sum of squares left.

    Args:
        obs: The features before each step, shape (steps, features).
        next_obs: The features after each step, of the same shape.

    Attributes:
        is_changing: Whether each feature changes in most steps, shape (features,).
        coefficients: The least-squares coefficients, shape (regressors, features).
        best_residual: The residual of each feature's best regressor, shape (features,).
        best_coefficient: The coefficient of each feature's best regressor, shape (features,).
    """

    def __init__(self, obs: np.ndarray, next_obs: np.ndarray) -> None:
        before, after = _drop_outliers(obs, next_obs)
        midpoint, change = (before + after) / 2, after - before
        features = np.arange(obs.shape[1])
        first, second = np.triu_indices(len(features) if len(features) <= _MAX_FEATURES_FOR_PRODUCTS else 0)
        regressors = np.hstack([before, after, midpoint, midpoint[:, first] * midpoint[:, second]])
        self._regressor_features = [*([index] for index in np.tile(features, 3)), *zip(first, second, strict=True)]
        self._contains_target = np.array([np.isin(features, indices) for indices in self._regressor_features])

        is_continuous = np.abs(change) <= np.quantile(np.abs(change), _JUMP_QUANTILE, axis=0)
        self._regressor_squares = np.square(regressors).T @ is_continuous
        self._cross_products = regressors.T @ (change * is_continuous)
        self._change_squares = np.square(change * is_continuous).sum(axis=0)

        self.is_changing = (change != 0).mean(axis=0) > _MIN_CHANGING_FRACTION
        self.coefficients = self._cross_products / np.maximum(self._regressor_squares, _EPSILON)
        residuals = self.compute_residuals(self.coefficients)
        self._best_regressor = residuals.argmin(axis=0)
        self.best_residual = residuals[self._best_regressor, features]
        self.best_coefficient = self.coefficients[self._best_regressor, features]

    def compute_residuals(self, coefficients: np.ndarray) -> np.ndarray:
        """Evaluate coefficients on this regression's data.

        Args:
            coefficients: One for each model, shape (regressors, features).

        Returns:
            The residuals, of the same shape. They are infinite if the regressor contains the feature itself, or the
            feature rarely changes.
        """
        squares = self._change_squares - 2 * coefficients * self._cross_products
        squares += coefficients**2 * self._regressor_squares
        is_excluded = self._contains_target | ~self.is_changing
        return np.where(is_excluded, np.inf, squares / np.maximum(self._change_squares, _EPSILON))

    def compute_shared_residual(self, other: "DynamicsRegression") -> np.ndarray:
        """Measure how well a single model explains two data sets.

        Args:
            other: The regression on the other data set.

        Returns:
            For each feature, the minimum over both regressions' models of the larger of the two residuals.
        """
        worst_cases = [
            np.maximum(self.compute_residuals(coefficients), other.compute_residuals(coefficients))
            for coefficients in (self.coefficients, other.coefficients)
        ]
        return np.min(worst_cases, axis=(0, 1))

    def has_similar_coefficient(self, other: "DynamicsRegression") -> np.ndarray:
        """Test whether the best models hold in expectation in another data set, however noisy it is.

        Args:
            other: The regression on the other data set.

        Returns:
            For each feature, whether its best regressor here has a similar coefficient in `other`.
        """
        other_coefficient = other.coefficients[self._best_regressor, np.arange(len(self._best_regressor))]
        return np.isclose(other_coefficient, self.best_coefficient, rtol=_COEFFICIENT_RTOL, atol=0)

    def format_model(self, feature: int, labels: Sequence[str]) -> str:
        """Format a feature's best model.

        Args:
            feature: The feature's index.
            labels: The name of each feature.

        Returns:
            The right-hand side, such as "0.02 * velocity".
        """
        indices = self._regressor_features[self._best_regressor[feature]]
        return " * ".join([f"{self.best_coefficient[feature]:.2g}", *(labels[index] for index in indices)])


def compute_robust_range(values: np.ndarray) -> np.ndarray:
    """Return the 1st and 99th percentiles of `values` along axis 0, as an array of shape (2, ...)."""
    return np.quantile(values, _RANGE_QUANTILES, axis=0)


def _drop_outliers(obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = compute_robust_range(obs)
    margin = _OUTLIER_MARGIN * np.where(high > low, high - low, np.inf)
    is_inlier = np.all([(rows >= low - margin) & (rows <= high + margin) for rows in (obs, next_obs)], axis=(0, 2))
    return obs[is_inlier], next_obs[is_inlier]
