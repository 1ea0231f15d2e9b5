"""The steps before the `learned` post-processor. Their cost grows with rows × shortlist."""
