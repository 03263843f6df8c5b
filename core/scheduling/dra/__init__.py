"""Dynamic Resource Allocation: which devices a claim selects, and whether it can have them."""
