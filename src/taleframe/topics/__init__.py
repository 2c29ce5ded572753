"""What a story or an album is about."""
