"""Every machine of the CER protocol."""

from typing import Any

from statemachines.cer.batch import BATCH
from statemachines.cer.cycle import CYCLE
from statemachines.cer.delivery import DELIVERY
from statemachines.cer.operation import OPERATION
from statemachines.cer.root import ROOT
from statemachines.cer.thread import THREAD
from statemachines.kernel.lifecycle import Lifecycle

MACHINES: tuple[Lifecycle[Any, Any, Any], ...] = (BATCH, DELIVERY, OPERATION, CYCLE, THREAD, ROOT)
