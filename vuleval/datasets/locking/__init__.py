"""Lock files: a dataset as commits, settings and digests, from which someone else rebuilds it."""
