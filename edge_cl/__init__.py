"""Learn new image classes on the device, one at a time, inside a byte budget."""

from .errors import (
    BadArgument,
    BadExtractor,
    BadImage,
    BudgetExceeded,
    Closed,
    Conflict,
    CorruptModel,
    EdgeCLError,
    ExtractorMismatch,
    ModelExists,
    ModelNotFound,
    NewerFormat,
    NoClasses,
    ReadOnly,
    StorageError,
    UnknownLabel,
    Unsupported,
    VolatileStorage,
)
from .extractors import Extractor
from .field import CalibrationResult
from .learner import Learner
from .lesson import Lesson, LessonResult
from .merging import MergeResult
from .prediction import Prediction
from .reports.memory import MemoryReport
from .unlabeled import UnlabeledResult

__version__ = "0.2.0.dev0"

__all__ = [
    "BadArgument",
    "BadExtractor",
    "BadImage",
    "BudgetExceeded",
    "CalibrationResult",
    "Closed",
    "Conflict",
    "CorruptModel",
    "EdgeCLError",
    "Extractor",
    "ExtractorMismatch",
    "Learner",
    "Lesson",
    "LessonResult",
    "MemoryReport",
    "MergeResult",
    "ModelExists",
    "ModelNotFound",
    "NewerFormat",
    "NoClasses",
    "Prediction",
    "ReadOnly",
    "StorageError",
    "UnknownLabel",
    "UnlabeledResult",
    "Unsupported",
    "VolatileStorage",
]
