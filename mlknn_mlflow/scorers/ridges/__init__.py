"""Ridge regressions from features to labels. They see the trend of all rows; votes see a few."""
