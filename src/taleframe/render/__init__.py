"""Stories and scores as documents."""
