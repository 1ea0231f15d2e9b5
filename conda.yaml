# Third-party packages only. MLflow caches environments by this text, so an installed copy of the
# project would go stale; the entry points run it from its folder instead.
name: mlknn-mlflow
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - cachetools>=5.3
      - charset-normalizer>=3.5
      - filelock>=3.12
      - jinja2>=3.1
      - joblib>=1.4
      - liac-arff>=2.5
      - lightgbm>=4.6
      - llvmlite>=0.44
      - markupsafe>=2.1
      - mlflow>=3.19,<4
      - numba>=0.61.2
      - numpy>=2.2.5
      - optuna>=5.1
      - pandas>=3.1
      - pooch>=1.8
      - psutil>=5.9
      - pyarrow>=21
      - python-calamine>=0.3
      - pyyaml>=6
      - requests>=2.32
      - rich>=13.7
      - river>=0.22
      - scikit-learn>=1.9
      - scipy>=1.15
      - skops>=0.15
      - sqlalchemy>=2
      - threadpoolctl>=3.5
      - tqdm>=4.66
      - typer>=0.16
      - urllib3>=2.2
