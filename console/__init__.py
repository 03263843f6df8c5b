"""The app, its screens, the command line and the export formats."""
