"""Pages of text, which the console shows and the commands print."""
