"""The answers drawn from a Fleet: verdicts, remedies and problems."""
