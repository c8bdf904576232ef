"""The model of a call and of a run."""
