"""What a model takes of flash and RAM."""
