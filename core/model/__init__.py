"""The values that every other room speaks in: records, the Fleet, constraints and outcomes."""
