"""What an operator needs around a worker: encryption, telemetry and pruning."""
