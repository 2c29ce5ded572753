"""Write stories, scores, topics and reports as documents."""
