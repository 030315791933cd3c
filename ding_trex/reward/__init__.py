"""The reward model: its components, evaluation, formatting and storage. Independent of DI-engine."""
