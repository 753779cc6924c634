"""The optional record: the images of lessons, and a log of changes."""
