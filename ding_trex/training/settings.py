"""The `reward_model` section of a config."""

import os
from collections.abc import Collection, Mapping
from typing import Any, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from ding_trex.callable_import import get_import_name
from ding_trex.compat.configs import IGNORED_REWARD_MODEL_KEYS
from ding_trex.errors import TrexError
from ding_trex.reward.option_errors import format_unknown_key, format_validation_error
from ding_trex.reward.options import FitOptions, ImportPermission

_POLICY_DERIVED_KEYS = ("cuda", "discount")  # options of the fit that follow the policy if they are None


class RewardModelConfig(BaseModel):
    """A run's reward settings. The user writes all keys in one flat section: see docs/reference/configuration.md.

    Attributes:
        fit: The keys that control a fit. Its `cuda` and `discount` apply only if the user has set them.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    fit: FitOptions = FitOptions()

    demos: str | tuple[str, ...] | None = None
    columns: tuple[str | int, ...] | None = None
    fields: str | dict[str, str | int | list[str | int]] | None = None
    step_limit: int | None = Field(default=None, ge=1)
    ranking: str | None = None
    pretrained: str | None = None
    data_path: str | None = None
    seed: int | None = Field(default=None, ge=0)
    allow_chance: bool = False
    allow_mismatch: bool = False
    allow_import: bool = False
    action_penalty: float | None = Field(default=None, ge=0)
    curriculum: float = Field(default=0.6, ge=0, le=1)

    judge: str | None = None
    comparisons: int = Field(default=200, ge=1, le=10_000)
    judge_mistakes: float = Field(default=0.0, ge=0, le=0.5)
    judge_port: int = Field(default=0, ge=0, le=65535)

    clear_buffer_per_iters: int = Field(default=1, ge=1)
    target_new_data_count: int = Field(default=1, ge=1)

    @classmethod
    def get_defaults(cls) -> dict[str, Any]:
        """Return the flat section with every key at its default, which DI-engine merges into a user's config."""
        fit_defaults = FitOptions().model_dump() | dict.fromkeys(_POLICY_DERIVED_KEYS)
        return {"type": "trex", **fit_defaults, **cls().model_dump(exclude={"fit"})}

    @classmethod
    def from_config(cls, section: Mapping[str, Any], explicit_keys: Collection[str] = ()) -> Self:
        """Validate a flat `reward_model` section.

        DI-engine may have merged the defaults into `section`, so a key counts as set by the user only if its value
        differs from the default or it is in `explicit_keys`.

        Args:
            section: The `reward_model` section.
            explicit_keys: Keys that the user is known to have written.

        Returns:
            The settings.

        Raises:
            TrexError: Keys are unknown or have invalid values. The message names each of them.
        """
        defaults = cls.get_defaults()
        fit_values: dict[str, Any] = {}
        run_values: dict[str, Any] = {}
        messages = []
        for key, value in section.items():
            if key in IGNORED_REWARD_MODEL_KEYS or (key in _POLICY_DERIVED_KEYS and value is None):
                continue
            if key not in defaults:
                messages.append(format_unknown_key(key, [name for name in defaults if name != "type"]))
            elif key in explicit_keys or repr(to_config_literal(value)) != repr(to_config_literal(defaults[key])):
                (fit_values if key in FitOptions.model_fields else run_values)[key] = value
        try:
            run_values["fit"] = FitOptions.parse(fit_values)
        except TrexError as error:
            messages.append(str(error))
        try:
            settings = cls(**run_values)
        except ValidationError as error:
            messages.extend(format_validation_error(details, cls.model_fields) for details in error.errors())
        if messages:
            raise TrexError(" ".join(messages))
        return settings

    @property
    def import_permission(self) -> ImportPermission:
        """What a saved reward may import: anything with `allow_import`, and else the functions in this config."""
        return self.allow_import or self.fit.import_names

    def get_fit_options(self, device: str, policy_discount: float | None) -> dict[str, Any]:
        """Return the keyword arguments of a fit.

        Args:
            device: The torch device to fit on, from `select_device`.
            policy_discount: The policy's discount, if known. The user's `discount` overrides it.

        Returns:
            The options that the user has set, with `cuda` and `discount` filled in.
        """
        discount = {} if policy_discount is None else {"discount": policy_discount}
        return {**discount, **self.fit.model_dump(exclude_unset=True, exclude_none=True), "cuda": device != "cpu"}

    def select_device(self, policy_device: str) -> str:
        """Choose the reward's torch device.

        Args:
            policy_device: The policy's device, which is used unless the user has set `cuda`.

        Returns:
            The device's name. It is "cpu" if CUDA is unavailable.
        """
        if not torch.cuda.is_available():
            return "cpu"
        if "cuda" in self.fit.model_fields_set:
            return "cuda" if self.fit.cuda else "cpu"
        return policy_device

    @field_validator("demos", "ranking", "pretrained", "data_path", "judge", mode="before")
    @classmethod
    def _convert_to_literal(cls, value: Any) -> Any:
        return to_config_literal(value)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_boolean(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("this key does not take a boolean")
        return value

    @model_validator(mode="after")
    def _check_reward_source(self) -> Self:
        if self.judge and self.pretrained:
            raise ValueError("a `judge` refits the reward, and a `pretrained` one cannot be refitted. Set `demos`.")
        if self.fit.terms and self.pretrained:
            raise ValueError("`terms` go into a fit, and a `pretrained` reward is not fitted. Remove one of the keys.")
        return self


def to_config_literal(value: Any) -> Any:
    """Convert a config value to a literal, because DI-engine saves a config as source code without imports.

    Args:
        value: Any config value.

    Returns:
        A string for a path, "module:function" for a function, a list for a sequence, and otherwise `value`.

    Raises:
        TrexError: `value` is a callable that cannot be imported by name, such as a lambda.
    """
    if isinstance(value, list | tuple):
        return [to_config_literal(item) for item in value]
    if callable(value):
        return get_import_name(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
