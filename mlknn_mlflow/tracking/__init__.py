"""Record a search in MLflow: its runs, its reports and the registered model."""
