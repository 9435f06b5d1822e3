import reliefkit
from reliefkit.cli import shared


def models(json: shared.Json = False) -> None:
    """List the shipped models."""
    shipped = reliefkit.models()
    if json:
        shared.print_json([{"name": m.name, "folder": m.folder, **m.manifest.model_dump()} for m in shipped])
        return
    for model in shipped:
        megabytes = sum(path.stat().st_size for path in model.folder.iterdir()) / 1e6
        print(f"{model.manifest.job:12}{model.name:10}{megabytes:3.0f} MB  {model.folder}")
