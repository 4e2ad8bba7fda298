"""What every family that delivers files shares: manifests, export and the folder checks."""
