"""Collections of scenes: manifests, public layouts and labels."""
