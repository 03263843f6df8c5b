"""`poolwatch apply`: the plan file, the checks before a run, and the run."""
