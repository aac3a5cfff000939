"""Spans, if OpenTelemetry's API is installed. They hold names from the table, and never ids, data or errors' texts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from statemachines import __version__
from statemachines.journal.rows import AgendaRow

try:
    from opentelemetry import trace
except ImportError:
    trace = None  # type: ignore[assignment]


class Tracer:
    def __init__(self, with_ids: bool) -> None:
        self._with_ids = with_ids
        self._tracer = trace.get_tracer("statemachines", __version__) if trace else None

    def span(self, row: AgendaRow) -> AbstractContextManager[object]:
        if self._tracer is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return nullcontext()  # nobody is recording
        return self._span(self._tracer, row)

    @contextmanager
    def _span(self, tracer: "trace.Tracer", row: AgendaRow) -> Iterator[None]:
        facts: dict[str, str | int] = {"machine": row.machine, "state": row.state, "key": row.key}
        facts |= {"attempt": row.attempts + 1} if row.kind == "effect" else {}
        facts |= {"id": row.id} if self._with_ids else {}
        attributes = {f"statemachines.{name}": value for name, value in facts.items()}
        with tracer.start_as_current_span(
            f"{row.machine} {row.name}", attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield
            except BaseException as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(trace.StatusCode.ERROR)
                raise
