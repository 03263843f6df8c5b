"""From changes to Fleets: what exists, and who holds it."""
