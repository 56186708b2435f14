from pathlib import Path

from jinja2 import Environment, PackageLoader


def plugin_file(kind, folder=Path()):
    """The scaffold of this kind as one file for `--plugin`. Its component is named `my_KIND`."""
    template = Environment(loader=PackageLoader("gazeflow.scaffold", ".")).get_template(f"{kind}.py.jinja")
    path = (folder / f"my_{kind}.py").resolve()
    path.write_text(template.render(name=f"my_{kind}", cls=f"My{kind.title()}"))
    return path
