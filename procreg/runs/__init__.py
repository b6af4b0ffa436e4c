"""What the pipeline needs around its stages: tasks, references to steps and runs, provenance and fingerprints."""
