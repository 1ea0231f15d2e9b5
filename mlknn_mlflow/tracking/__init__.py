"""What MLflow holds of a search: its runs, and the registered model."""
