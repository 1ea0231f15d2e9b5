"""The post-processor `learned`: a shortlist of labels, evidence for each, and a small network."""
