"""Makes the API pages show a dataclass as its user meets it: real defaults, and every argument described."""

import inspect

import griffe


class RealDefaults(griffe.Extension):
    def on_class(self, *, cls, **more):
        if "dataclass" not in cls.labels or (init := cls.members.get("__init__")) is None:
            return
        real = inspect.signature(griffe.dynamic_import(cls.path).__init__).parameters
        for parameter in list(init.parameters):
            if parameter.name.startswith("_"):
                del init.parameters[parameter.name]
            elif parameter.default is not None and parameter.name in real:
                parameter.default = show(real[parameter.name].default, parameter.default)
        if cls.docstring and "Attributes:" in cls.docstring.value:
            for base in filter(lambda base: base.docstring, cls.mro()):
                cls.docstring.value += base.docstring.value.partition("Attributes:")[2]


def show(value, written):
    if variables := getattr(value, "_env_vars", None):  # A Haystack `Secret`.
        return f"Secret.from_env_var({variables[0]!r}, strict=False)"
    return repr(value) if isinstance(value, str | float | int | None) else written
