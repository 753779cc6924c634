"""Moving a model's classes to another extractor."""

from .migrating import ClassMigration, Migration, migrate

__all__ = ["ClassMigration", "Migration", "migrate"]
