"""Internal. Gin: reading its files, and the settings classes that they fill in."""
