"""Finding every object that is like some examples."""
