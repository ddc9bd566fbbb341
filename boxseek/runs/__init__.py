"""What training leaves on disk: the run's folder, its checkpoint and its model."""
