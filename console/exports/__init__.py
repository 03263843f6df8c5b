"""A Moment in each format that `snapshot` and the `e` key write."""
