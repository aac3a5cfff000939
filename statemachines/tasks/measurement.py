"""Judges a criterion's assertions against the files that its check wrote."""

import json
from collections.abc import Mapping

from statemachines.kernel import documents
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.pointer import mismatch, reading
from statemachines.tasks.documents.intake import Criterion
from statemachines.tasks.machines.job import CriterionStatus, Measured

MAX_BYTES = 64 * 2**20


def measure(criterion: Criterion, written: Mapping[str, bytes]) -> Measured:
    """`written` holds only what this run of the check wrote."""
    failed, unknown = [], []
    values: dict[str, object] = {}
    for artifact in dict.fromkeys(assertion.artifact for assertion in criterion.assertions):
        if artifact not in written:
            unknown.append(f"this run of {criterion.check} did not write {artifact}")
            continue
        try:
            values[artifact] = _read(artifact, written[artifact])
        except InvalidInput as error:
            unknown.append(error.reasons[0].message)
    for assertion in criterion.assertions:
        if assertion.artifact in values and (
            fact := mismatch(values[assertion.artifact], assertion.pointer, assertion.op, assertion.value)
        ):
            failed.append(f"{assertion.artifact}: {fact}")
    if failed or unknown:
        return Measured(CriterionStatus.FAIL if failed else CriterionStatus.UNVERIFIED, "; ".join(failed + unknown))
    readings = (f"{each.artifact}: {reading(values[each.artifact], each.pointer)}" for each in criterion.assertions)
    return Measured(CriterionStatus.PASS, f"measured in {'; '.join(dict.fromkeys(readings))}")


def _read(artifact: str, content: bytes) -> object:
    if len(content) > MAX_BYTES:
        raise InvalidInput.of(f"{artifact}: is larger than the limit of {MAX_BYTES // 2**20} MiB")
    if content[:256].decode(json.detect_encoding(content), "ignore").lstrip().startswith("<"):
        return _junit(artifact, content)
    return documents.parse(content, artifact)


def _junit(artifact: str, content: bytes) -> dict[str, int]:
    from statemachines.evidence import junit  # its libraries take a tenth of a short command's time

    try:
        return junit.parse(content).totals
    except ValueError as error:
        raise InvalidInput.of(f"{artifact}: is not JUnit XML: {error}") from None
