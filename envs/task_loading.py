"""From "module:Class" to a task class whose fields have the defaults that its author wrote."""

import copy
import dataclasses
import inspect
import pkgutil

from rlmanip.envs.task import Task

# Gymnasium or the env itself would take an argument of one of these names.
RESERVED_NAMES = (
    *("task", "physics", "reward_type", "terminate_on_success", "render_mode", "id"),
    *("max_episode_steps", "disable_env_checker", "num_envs", "num_threads", "autoreset_mode"),
    *("vectorization_mode", "vector_kwargs", "wrappers"),
)


def load_task(name: str) -> type[Task]:
    task_class = pkgutil.resolve_name(name)
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise ValueError(f"{name} is not a subclass of rlmanip.Task")
    task_class = _with_written_defaults(task_class)
    for field in dataclasses.fields(task_class):
        if field.name in RESERVED_NAMES:
            raise ValueError(
                f"{name} has a field {field.name!r}, which every env takes as an argument: "
                "give the field another name"
            )
    return task_class


def _with_written_defaults(task_class: type[Task]) -> type[Task]:
    """A dataclass overlooks a default that has no annotation, or whose class has no decorator."""
    defaults = {field.name: field.default for field in dataclasses.fields(task_class)}
    annotated = [
        name
        for base in task_class.__mro__
        for name, annotation in inspect.get_annotations(base).items()
        if name not in task_class.__dataclass_fields__ and "ClassVar" not in str(annotation)
    ]
    overlooked = []
    for name in dict.fromkeys([*defaults, *annotated]):
        written = getattr(task_class, name, dataclasses.MISSING)
        if isinstance(written, property):
            raise ValueError(f"{task_class.__name__}.{name} must be a value, not a property")
        if written is not dataclasses.MISSING and written is not defaults.get(name, object):
            overlooked.append((name, object, _field_with_default(written)))
    if not overlooked:
        return task_class
    mended = dataclasses.make_dataclass(
        task_class.__name__, overlooked, bases=(task_class,), frozen=True, kw_only=True
    )
    mended.__module__ = task_class.__module__
    return mended


def _field_with_default(default: object) -> object:
    if isinstance(default, dataclasses.Field):
        return copy.copy(default)
    return dataclasses.field(default_factory=lambda: default)  # a factory may also give an array
