"""What was held, added up."""
