"""Use cases that keep raw samples around incidents, and hand them on."""
