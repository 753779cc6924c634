"""What callers hand in, checked and brought to one form: images, folders, labels and sizes."""
