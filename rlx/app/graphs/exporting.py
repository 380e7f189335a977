"""`rlx export` of a graph or of one node."""

from pathlib import Path

from rlx.graph.shipping import ShippedGraph
from rlx.graph.simulator import Simulator
from rlx.io.onnx_export import export
from rlx.io.run_folder import RunFolder

GRAPH_FILE = "graph.onnx"


def write(simulator: Simulator, node: str | None, folder: RunFolder, path: Path) -> None:
    shipped, summary = ShippedGraph(simulator, node), folder.summary()
    named = [name for name in (*shipped.inputs, *shipped.names) if name in simulator.graph.nodes]
    metadata = {"run_id": summary["id"], "mlflow_run_id": summary["mlflow_run_id"]} | simulator.metadata(
        named
    )
    export(shipped, shipped.example(simulator), metadata, path)
