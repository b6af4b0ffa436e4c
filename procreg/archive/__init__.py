"""Run directories: writing, verifying, comparing, indexing and pruning them."""
