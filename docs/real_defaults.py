"""Shows each default in the API pages as its value, where the source has a name for it."""

import dataclasses
import inspect

import griffe


class RealDefaults(griffe.Extension):
    def on_class(self, *, cls, **more):
        if "dataclass" not in cls.labels or (init := cls.members.get("__init__")) is None:
            return
        real = griffe.dynamic_import(cls.path)
        for name, parameter in inspect.signature(real).parameters.items():
            if name in init.parameters and parameter.default is not parameter.empty:
                if name.startswith("_"):
                    del init.parameters[name]
                elif not dataclasses.is_dataclass(parameter.default):
                    init.parameters[name].default = repr(parameter.default).replace("datetime.", "")
