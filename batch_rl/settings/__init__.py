"""Internal. From gin files to checked settings. Gin is known here and in the entry points only."""
