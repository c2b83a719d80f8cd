"""Wind speed and direction, minutes ahead."""
