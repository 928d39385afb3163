"""Write the API reference, from the docstrings, to build/api."""

import inspect
from pathlib import Path

import pdoc

import gaussmix

for name in gaussmix.__all__:
    # pdoc sees neither lazy exports nor methods that come from a private base class.
    export = vars(gaussmix)[name] = getattr(gaussmix, name)
    for method, function in inspect.getmembers(export, inspect.isfunction):
        if inspect.isclass(export) and function.__module__.startswith("gaussmix"):
            setattr(export, method, inspect.getattr_static(export, method))

pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc("gaussmix", "gaussmix.plot", "gaussmix.io", output_directory=Path("build/api"))
