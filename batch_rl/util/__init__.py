"""Internal. What any part may use: the console, files, threads, seeds, errors and settings."""
