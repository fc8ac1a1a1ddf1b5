"""Prints, as JSON, the commands and the Python API of whichever edgeinfer Python imports."""

import dataclasses
import inspect
import json
import runpy
import typing

import click

import edgeinfer
import edgeinfer.networks


def parameter(param):
    info = param.to_info_dict()
    kind = info["type"]
    return {
        "takes": [kind["param_type"], info["nargs"], info["multiple"], info.get("is_flag", False)],
        "required": info["required"],
        "default": repr(info["default"]),
        "choices": list(kind.get("choices", ())),
    }


def command(context, found):
    params = found.get_params(context)
    return {
        "arguments": [parameter(p) for p in params if isinstance(p, click.Argument)],
        "flags": {
            flag: parameter(p) | {"negates": flag in p.secondary_opts}
            for p in params
            if isinstance(p, click.Option)
            for flag in p.opts + p.secondary_opts
        },
    }


def commands():
    started = []
    click.Command.main = lambda self, *args, **options: started.append(self)
    runpy.run_module("edgeinfer", run_name="__main__")
    (group,) = started
    context = click.Context(group, **group.context_settings)
    named = {name: group.get_command(context, name) for name in group.list_commands(context)}
    return {name: command(context, found) for name, found in {"edgeinfer": group, **named}.items()}


def signature(function):
    return [
        {
            "name": p.name,
            "kind": p.kind.name,
            "default": None if p.default is p.empty else repr(p.default),
        }
        for p in inspect.signature(function).parameters.values()
    ]


def members(name, value):
    """Pairs of a dotted name and its parameters, or None if it is not called."""
    if not inspect.isclass(value):
        yield name, signature(value) if callable(value) else None
        return
    if issubclass(value, Exception):
        yield f"{name}.exit_status == {value.exit_status}", None
        yield from ((f"{name} is a {base.__name__}", None) for base in value.__mro__)
        return
    yield name, signature(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    annotated = [name for base in value.__mro__ for name in inspect.get_annotations(base)]
    for member in {*dir(value), *annotated, *(f.name for f in fields)}:
        if not member.startswith("_") or member in ("__call__", "__enter__", "__exit__"):
            yield from members(f"{name}.{member}", getattr(value, member, None))


def python_api():
    found = {
        dotted: parameters
        for module in (edgeinfer, edgeinfer.networks)
        for name in module.__all__
        for dotted, parameters in members(f"{module.__name__}.{name}", getattr(module, name))
    }
    (options,) = typing.get_args(typing.get_type_hints(edgeinfer.build)["options"])
    return found | {f"edgeinfer.build({key}=)": None for key in options.__annotations__}


print(json.dumps({"commands": commands(), "python": python_api()}))
