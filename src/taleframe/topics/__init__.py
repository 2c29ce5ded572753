"""Find what a story or an album is about."""
