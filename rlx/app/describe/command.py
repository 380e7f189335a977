"""One `rlx describe`."""

from rlx.app.describe.mermaid import flowchart
from rlx.app.describe.survey import Survey, bytes_text, shape_text, survey
from rlx.app.describe.table import plain_table
from rlx.app.display import Display, console
from rlx.app.plan import Plan
from rlx.app.training import build


def _show(found: Survey) -> None:
    layers = [
        (
            each.name,
            each.kind,
            " ".join(map(shape_text, each.shapes)),
            f"{each.parameters:,}" if each.parameters else "",
        )
        for each in found.layers
    ]
    sizes = found.sizes | {"in all": sum(found.sizes.values())}
    screen = console()
    screen.print(plain_table(("component", "name", "class"), found.components), "", found.env, sep="\n")
    screen.print(plain_table(("tensor", "space"), (found.observations | found.actions).items()), "")
    screen.print(plain_table(("layer", "type", "output", "parameters"), layers, numbers=True))
    screen.print(f"{found.parameters:,} parameters, of which {found.trained:,} are trained.\n")
    screen.print(
        plain_table(("memory for", "size"), ((key, bytes_text(n)) for key, n in sizes.items()), True)
    )
    screen.print(f"The run folder will take up to about {bytes_text(found.disk)}.")


def describe(plan: Plan, mermaid: bool) -> None:
    with (
        Display.open("warning", stderr=True) as display,
        plan.env.build() as env,
        build(plan, env, display) as training,
    ):
        found = survey(training)
    if mermaid:
        print(flowchart(found))
    else:
        _show(found)
