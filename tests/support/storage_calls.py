"""Every call that changes a model, each ready to run in a folder of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from helpers import pictures

from edge_cl import Learner
from edge_cl.migration import migrate

MODEL, COPY = "model.ecl", "copy/backup.ecl"
SETTINGS = {"budget": "6KiB", "max_classes": 4}


def _lesson(learner, folder):
    with learner.lesson("new") as lesson:
        for image in pictures(3, 3):
            lesson.add(image)


CALLS = {
    "create": lambda learner, folder: Learner.create(folder / COPY, learner.extractor),
    "learn_class": lambda learner, _: learner.learn_class(pictures(3, 4), "new"),
    "add_images": lambda learner, _: learner.learn_class(pictures(0, 4, seed=1), "a"),
    "replace": lambda learner, _: learner.learn_class(pictures(3, 4), "a", if_exists="replace"),
    "lesson": _lesson,
    "learn_unlabeled": lambda learner, _: learner.learn_unlabeled(pictures(0, 8, seed=2)),
    "calibrate": lambda learner, _: learner.calibrate({"a": pictures(0, 10, seed=2)}),
    "forget": lambda learner, _: learner.forget("a"),
    "rename": lambda learner, _: learner.rename("a", "z"),
    "merge": lambda learner, folder: learner.merge(folder / "other.ecl"),
    "combine": lambda learner, folder: learner.merge(folder / "twin.ecl", on_conflict="combine"),
    "set_id_range": lambda learner, _: learner.set_id_range(100, 199),
    "migrate": lambda learner, folder, **options: migrate(
        folder / MODEL,
        learner.extractor,
        folder / COPY,
        images={"a": pictures(0, 3), "b": pictures(1, 3)},
        **options,
    ),
    "resize": lambda learner, _: learner.resize("3KiB"),
    "restore": lambda learner, folder: learner.restore((folder / "other.ecl").read_bytes()),
    "undo": lambda learner, _: learner.undo(),
    "save_copy": lambda learner, folder: learner.save_copy(folder / COPY),
}


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def lay_out(folder, files):
    for file in files_in(folder):
        file.unlink()
    for file, data in files.items():
        file.write_bytes(data)


@dataclass
class Scene:
    """The files before and after a call that nothing disturbs."""

    folder: Path
    extractor: object
    call: Callable
    target: Path  # the model that the call writes
    old: dict = None
    new: dict = None
    last_change: object = None  # given to each learner, for `undo`

    @classmethod
    def of(cls, name, folder, extractor):
        (folder / COPY).parent.mkdir(parents=True)
        learner = Learner.create(folder / MODEL, extractor, **SETTINGS)
        learner.learn_class(pictures(0, 6), "a")
        learner.learn_class(pictures(1, 6), "b")
        if name == "combine":
            learner.save_copy(folder / "twin.ecl")
            Learner.open(folder / "twin.ecl").learn_class(pictures(0, 5, seed=1), "a")
            learner.learn_class(pictures(0, 5, seed=2), "a")
        other = Learner.create(folder / "other.ecl", extractor, **SETTINGS)
        other.learn_class(pictures(2, 6), "c", class_id=9)

        target = folder / (COPY if name in ("create", "save_copy", "migrate") else MODEL)
        scene = cls(folder, extractor, CALLS[name], target, files_in(folder))
        scene.last_change = learner._store._last
        scene.run(learner)
        scene.new = files_in(folder)
        assert scene.old.get(target) != scene.new[target]
        return scene

    def reset(self):
        lay_out(self.folder, self.old)
        return self.open()

    def open(self, **options):
        learner = Learner.open(self.folder / MODEL, self.extractor, **options)
        learner._store._last = self.last_change
        return learner

    def run(self, learner):
        self.call(learner, self.folder)

    def outcome_after_crash(self, returned):
        """Whether the model is old or new, having checked that work goes on with no repair."""
        files = files_in(self.folder)
        found = files.get(self.target)
        done = found == self.new[self.target]
        assert done or not returned, "a call that returned was undone"
        assert done or found == self.old.get(self.target), "the model is neither old nor new"
        if done:
            assert self.new.items() <= files.items(), "the model's extractor is not whole"
            Learner.open(self.target, self.extractor)
        else:
            self.run(self.open())
        assert files_in(self.folder) == self.new, "something was left behind"
        return "new" if done else "old"
