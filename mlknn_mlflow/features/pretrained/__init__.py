"""Pictures and sentences as the vectors of a pretrained encoder. Only `networks` needs torch."""
