"""What people type on the command line, and how it is read."""
