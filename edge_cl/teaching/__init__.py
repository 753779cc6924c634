"""From a lesson's features to a changed model, the same for every method."""
