"""Many jobs: planned in dependency order, and run on all cores or on a cluster."""
