"""`statemachines batch`, and how a batch reads."""

from statemachines.cli.deriving import Verbs
from statemachines.kernel import codec
from statemachines.operations.batches import Batches, BatchView


def _batch(view: BatchView) -> str:
    rows = {
        "reply": view.reply and view.reply.value,
        "blocker" if view.blocker else "result": view.result is not None and codec.dumps(view.result).decode(),
        "by": view.superseded_by,
        "next": "".join(view.next),
    }
    details = (f"  {label:8}{value}" for label, value in rows.items() if value)
    return "\n".join([f"Batch {view.batch_id} is {view.state.value}", *details])


batch = Verbs("batch", Batches, {BatchView: _batch})
