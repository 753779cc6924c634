"""The maths: invertible networks, their losses and Adam. Nothing here knows files or budgets."""
