"""Evidence of accuracy: scoring a model on labelled images, and comparing budgets."""

from .scoring import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
