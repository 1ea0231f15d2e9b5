"""What users call: each strings together searching, judging and promoting."""
