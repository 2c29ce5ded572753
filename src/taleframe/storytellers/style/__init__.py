"""What makes a story fit for readers: its voice, its title, its merit, and the words that it never holds."""
