"""Work on many files, for the command line and the viewer alike."""
