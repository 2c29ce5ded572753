"""What makes a story worth reading, for all storytellers: quality scores, titles, word lists and bans."""
