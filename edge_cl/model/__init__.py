"""What a model holds, its bytes, and how a budget is shared out."""
