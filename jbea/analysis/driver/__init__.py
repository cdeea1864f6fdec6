"""The one loop that burns in, checks and measures, for every question about an average."""
