"""From the blended votes to scores: the five post-processors of Cheng (2022)."""
