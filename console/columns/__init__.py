"""The columns of each table, for the pages, the commands and the exports alike."""
