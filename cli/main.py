"""Entry points. Each module of `commands` holds the command, or the group `app`, of its name."""

import gc
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from ..schema.errors import CpsnetError
from . import commands


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Intrusion diagnosis for industrial IoT, on Kafka and Elasticsearch.",
        no_args_is_help=True,
        add_completion=False,
    )
    app.callback(invoke_without_command=True)(_root)
    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=found.name)
        else:
            app.command(found.name)(getattr(module, found.name))
    return app


def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the release and exit.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print("cpsnet", metadata.version("cpsnet"))
        raise typer.Exit


def cpsnet() -> None:
    _run(build_app())


def replay() -> None:
    _run(import_module(f"{commands.__name__}.replay").app)


def _run(app: typer.Typer) -> None:
    app.pretty_exceptions_enable = False  # they show local variables, secrets among them
    gc.set_threshold(100_000)  # or importing torch and numba sets off hundreds of collections
    try:
        app()
    except CpsnetError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {where}{error.strerror or error}")
