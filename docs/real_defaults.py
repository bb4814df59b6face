"""Makes the API pages show a signature as its user meets it: real defaults, and every argument described."""

import inspect

import griffe


class RealDefaults(griffe.Extension):
    def on_class(self, *, cls, **more):
        """A dataclass also takes the arguments that its bases describe."""
        if "dataclass" in cls.labels and cls.docstring and "Attributes:" in cls.docstring.value:
            for base in filter(lambda base: base.docstring, cls.mro()):
                cls.docstring.value += base.docstring.value.partition("Attributes:")[2]

    def on_function(self, *, func, **more):
        """Put a value in place of each default that the source gives by name, and hide private arguments."""
        for parameter in list(func.parameters):
            if parameter.name.startswith("_"):
                del func.parameters[parameter.name]
            elif isinstance(parameter.default, griffe.ExprName | griffe.ExprAttribute | griffe.ExprCall):
                real = inspect.signature(griffe.dynamic_import(func.path)).parameters.get(parameter.name)
                parameter.default = (real and show(real.default)) or parameter.default


def show(value):
    if variables := getattr(value, "_env_vars", None):  # A Haystack `Secret`.
        return f"Secret.from_env_var({variables[0]!r}, strict=False)"
    if value is ...:
        return "..."
    return repr(value) if isinstance(value, str | float | int | dict | None) else None
