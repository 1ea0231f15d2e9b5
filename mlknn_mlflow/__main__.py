from mlknn_mlflow.cli import main

main()
