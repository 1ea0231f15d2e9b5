# Third-party packages only. MLflow caches environments by this text, so an installed copy of the
# project would go stale; the entry points run it from its folder instead.
name: mlknn-mlflow
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - cachetools>=8.0
      - charset-normalizer>=3.5
      - filelock>=4.7
      - jinja2>=3.1
      - joblib>=1.6
      - liac-arff>=2.5
      - lightgbm>=4.7
      - llvmlite>=0.50
      - markupsafe>=3.0
      - mlflow>=3.19,<4
      - numba>=0.68
      - numpy>=2.5
      - optuna>=5.1
      - pandas>=3.1
      - pooch>=1.9
      - psutil>=7.2
      - pyarrow>=26.0
      - python-calamine>=0.12
      - pyyaml>=6.0
      - requests>=2.34
      - rich>=15.0
      - river>=0.28
      - scikit-learn>=1.10
      - scipy>=1.18
      - skops>=0.16
      - sqlalchemy>=2.1
      - threadpoolctl>=3.8
      - tqdm>=4.70
      - typer>=0.37
      - urllib3>=2.8
