"""The search: its space, its cross-validation, and the Optuna study that guides it."""
