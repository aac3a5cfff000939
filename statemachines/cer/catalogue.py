"""Every machine of the CER protocol."""

from typing import Any

from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.machines.batch import BATCH
from statemachines.cer.machines.delivery import DELIVERY
from statemachines.cer.machines.operation import OPERATION
from statemachines.cer.machines.root import ROOT
from statemachines.cer.machines.thread import THREAD
from statemachines.kernel.lifecycle import Lifecycle

MACHINES: tuple[Lifecycle[Any, Any, Any], ...] = (BATCH, DELIVERY, OPERATION, CYCLE, THREAD, ROOT)
